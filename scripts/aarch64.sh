# shellcheck shell=bash
# Set-up for building and running memtrace for aarch64 on x86-64. Source it after setup.sh.
export MEMTRACE_SYSROOT=$MEMTRACE_CACHE/aarch64-root

# For qemu-user. Arm's own way of signing return addresses is very slow to emulate, and with 64 KiB pages
# qemu faults on scalable vectors.
export QEMU_LD_PREFIX=$MEMTRACE_SYSROOT QEMU_CPU=max,pauth-impdef=on,sve=off,sme=off

# Usage: unpack_aarch64_packages FOLDER PACKAGE...
# apt keeps its state there too, so the host's packages stay as they are.
unpack_aarch64_packages() {
    local folder=$1 package name link
    shift
    [[ $(cat "$folder/asked-for" 2>/dev/null) != "$*" ]] || return 0
    say "Unpacking Debian's packages for aarch64 in $folder"
    rm -rf "$folder"
    mkdir -p "$folder"/apt/{lists,archives}/partial "$folder/packages"
    touch "$folder/apt/status"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$folder/apt" -o Dir::State::status="$folder/apt/status" -o Dir::Cache="$folder/apt"
        -o Acquire::Languages=none)
    "${apt[@]}" update || say "Some of apt's sources have nothing for arm64"
    "${apt[@]}" install --yes --download-only --no-install-recommends "$@" >/dev/null ||
        die "apt has no arm64 packages. Ubuntu keeps them on a server of their own: add that to apt's sources."
    for package in "$folder"/apt/archives/*.deb; do
        # add_licences.py reads these two.
        name=$folder/packages/$(basename "${package%%_arm64.deb}")
        dpkg-deb --vextract "$package" "$folder" >"$name.files"
        # shellcheck disable=SC2016
        dpkg-deb --show --showformat '${Package} ${Version} ${source:Package}=${source:Version}' "$package" >"$name.names"
    done
    # An absolute link would lead out, to the host's files.
    while IFS= read -r -d '' link; do
        ln -sfnr "$folder$(readlink "$link")" "$link"
    done < <(find "$folder" -type l -lname '/*' -print0)
    rm -rf "$folder/apt"
    echo "$*" >"$folder/asked-for"
}

install_aarch64_tools() {
    command -v apt-get >/dev/null || die "building for aarch64 on another processor needs Debian's packages."
    install_build_tools
    install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user-static
    unpack_aarch64_packages "$MEMTRACE_SYSROOT" libc6-dev libstdc++6 libdw-dev libjansson-dev libxxhash-dev \
        libzstd-dev libncurses-dev libcriterion-dev python3
}

# Builds the targets that are named, or else all, in build/aarch64. Less optimisation halves the time.
build_for_aarch64() {
    install_aarch64_tools
    say "Building in $ROOT/build/aarch64"
    cmake -S "$ROOT" -B "$ROOT/build/aarch64" --log-level=WARNING -DCMAKE_TOOLCHAIN_FILE="$ROOT/cmake/aarch64.cmake" \
        -DCUDA_INCLUDE="$CUDA_INCLUDE" -DMEMTRACE_WERROR=ON -DCMAKE_BUILD_TYPE=Emulated \
        -DCMAKE_C_FLAGS_EMULATED="-O1 -g1 -Wno-maybe-uninitialized" >/dev/null
    cmake --build "$ROOT/build/aarch64" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:-all}" >/dev/null
}

install_aarch64_kernel() {
    install_packages qemu-system-arm cpio
    unpack_aarch64_packages "$MEMTRACE_CACHE/aarch64-kernel" linux-image-cloud-arm64 busybox-static
}

# PyTorch crashes on the host's description of its processors, and qemu looks in the sysroot first.
describe_arm_processors() {
    local number registers=$MEMTRACE_SYSROOT/sys/devices/system/cpu/cpu0/regs/identification
    mkdir -p "$registers" "$MEMTRACE_SYSROOT/proc"
    echo 0x00000000410fd4f0 >"$registers/midr_el1" # Neoverse V2, as in Grace
    for ((number = 0; number < $(nproc --all); number++)); do
        printf '%s\t: %s\n' processor "$number" Features 'fp asimd' 'CPU implementer' 0x41 'CPU architecture' 8 \
            'CPU variant' 0x0 'CPU part' 0xd4f 'CPU revision' 0
        echo
    done >"$MEMTRACE_SYSROOT/proc/cpuinfo"
}

# PyPI's CUDA build for aarch64, for the CPython in the sysroot. It takes about 6 GB.
install_aarch64_pytorch() {
    local folder=$MEMTRACE_CACHE/torch-aarch64 requirements=$ROOT/scripts/requirements/torch-aarch64.txt version
    describe_arm_processors
    cmp -s "$requirements" "$folder/requirements.txt" && return
    python_environment tools
    say "Installing PyTorch for aarch64 in $folder"
    version=$(readlink "$MEMTRACE_SYSROOT/usr/bin/python3")
    rm -rf "$folder"
    "$MEMTRACE_CACHE/tools/bin/python" -m pip install --quiet --no-cache-dir --target "$folder" --only-binary=:all: \
        --python-version "${version#python}" --platform=manylinux{2014,_2_{17..34}}_aarch64 -r "$requirements"
    cp "$requirements" "$folder/requirements.txt"
}
