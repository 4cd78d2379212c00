# shellcheck shell=bash
# Set-up that the scripts beside this file share. Each step does nothing if it has been done.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export MEMTRACE_CACHE=${MEMTRACE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/memtrace}

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 2
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu, so the equivalents of these must be installed already: $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "packages are missing. As root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "Installing ${missing[*]}"
    # Scripts may run side by side, and two apt-gets cannot.
    mkdir -p "$MEMTRACE_CACHE"
    as_root=(flock "$MEMTRACE_CACHE/apt.lock" "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Playwright drives the system's own. Ubuntu has it only as a snap.
install_chromium() {
    install_packages fonts-dejavu-core
    command -v chromium >/dev/null || install_packages chromium
}

# Makes $MEMTRACE_CACHE/NAME from scripts/requirements/NAME.txt. Further arguments go to pip.
python_environment() {
    local folder=$MEMTRACE_CACHE/$1 requirements=$ROOT/scripts/requirements/$1.txt
    if cmp -s "$requirements" "$folder/requirements.txt" && "$folder/bin/python" -c '' 2>/dev/null; then
        return
    fi
    install_packages python3 python3-venv ca-certificates
    local python=${MEMTRACE_PYTHON:-/usr/bin/python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        die "$python is older than 3.10. Set MEMTRACE_PYTHON to a newer one."
    say "Installing the $1 environment in $folder"
    "$folder/bin/python" -m pip --version >/dev/null 2>&1 || "$python" -m venv --clear "$folder"
    "$folder/bin/python" -m pip install --quiet --no-cache-dir -r "$requirements" "${@:2}"
    cp "$requirements" "$folder/requirements.txt"
}

# The tests use every supported CPython that is installed. Where conda-forge is at hand, that is all.
install_pythons() {
    command -v micromamba >/dev/null || return 0
    local version
    for version in $("$MEMTRACE_CACHE/tools/bin/python" "$ROOT/tests/pythons.py"); do
        say "Installing CPython $version"
        micromamba create --quiet --yes -c conda-forge -p "$MEMTRACE_CACHE/python$version" "python=$version" ||
            say "CPython $version is not to be had, so its tests are skipped"
    done
}

# conda-forge's PyTorch lays out its files unlike PyPI's. Its build for the CPU is enough to show that.
install_conda_pytorch() {
    local folder=$MEMTRACE_CACHE/torch-conda
    if ! command -v micromamba >/dev/null || compgen -G "$folder/conda-meta/pytorch-cpu-*.json" >/dev/null; then
        return
    fi
    say "Installing conda-forge's PyTorch in $folder"
    micromamba create --quiet --yes -c conda-forge -p "$folder" pytorch-cpu=2.14 ||
        say "conda-forge's PyTorch is not to be had, so its tests are skipped"
}

# Sets CUDA_INCLUDE to the toolkit's headers, if it is release 12 or later, or else to those of NVIDIA's wheels.
find_cuda_headers() {
    for CUDA_INCLUDE in "${CUDA_HOME:-/usr/local/cuda}/include" /usr/include "$MEMTRACE_CACHE/cuda-headers"; do
        if [[ -f $CUDA_INCLUDE/cupti.h || -f $CUDA_INCLUDE/../extras/CUPTI/include/cupti.h ]] &&
            [[ -f $CUDA_INCLUDE/cublasLt.h ]] && grep -qsE 'define CUDART_VERSION +1[2-9]' "$CUDA_INCLUDE/cuda_runtime_api.h"; then
            return
        fi
    done
    say "No CUDA toolkit found; taking the headers from NVIDIA's wheels"
    python_environment cuda-wheels
    rm -rf "$CUDA_INCLUDE"
    mv "$MEMTRACE_CACHE"/cuda-wheels/lib/python3*/site-packages/nvidia/cu13/include "$CUDA_INCLUDE"
    rm -rf "$MEMTRACE_CACHE/cuda-wheels"
}

install_build_tools() {
    install_packages gcc libc6-dev make cmake libunwind-dev libdw-dev libjansson-dev libxxhash-dev libzstd-dev libncurses-dev
    find_cuda_headers
    # So that a new checkout compiles only what has changed.
    install_packages ccache
    if command -v ccache >/dev/null; then export CMAKE_C_COMPILER_LAUNCHER=ccache CCACHE_DIR=$MEMTRACE_CACHE/ccache; fi
}

# Arguments, if any, go to CMake.
# shellcheck disable=SC2120
build() {
    install_build_tools
    say "Building in $ROOT/build"
    cmake -S "$ROOT" -B "$ROOT/build" --log-level=WARNING -DCUDA_INCLUDE="$CUDA_INCLUDE" "$@" >/dev/null
    cmake --build "$ROOT/build" --parallel "$(nproc)" >/dev/null
}
