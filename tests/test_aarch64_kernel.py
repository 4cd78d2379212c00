"""ptrace and the sandbox, which qemu-user lacks, on an emulated Arm machine with Debian's kernel."""

import re
import shutil

import pytest
from harness import CACHE, PROGRAMS, ROOT, execute, set_up_aarch64

pytestmark = pytest.mark.thorough

BUILD = ROOT / "build/aarch64"
SYSROOT, KERNEL = CACHE / "aarch64-root", CACHE / "aarch64-kernel"


def cross_compile(source, output, *flags):
    headers = re.search(r"CUDA_INCLUDE:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    options = ["-O2", "-D_GNU_SOURCE", "-mbranch-protection=standard", "-isystem", headers]
    execute("aarch64-linux-gnu-gcc", *options, PROGRAMS / source, "-o", output, *flags)


def fill(root):
    for folder in ("lib/aarch64-linux-gnu", "usr/lib/aarch64-linux-gnu"):
        (root / folder).mkdir(parents=True)
        execute("cp", "-a", *(SYSROOT / folder).glob("*.so*"), root / folder)
    shutil.copy(SYSROOT / "lib/ld-linux-aarch64.so.1", root / "lib")
    (root / "bin").mkdir()
    shutil.copy(next(KERNEL.glob("**/bin/busybox")), root / "bin")
    shutil.copy(PROGRAMS / "arm_machine.sh", root / "init")

    own = root / "memtrace"
    execute("cmake", "--install", BUILD, "--prefix", own)
    shutil.copy(BUILD / "tests/inject", own / "bin")
    shutil.copy(next(KERNEL.glob("**/overlay.ko*")), own / "overlay.ko")
    cross_compile(
        "vigilant.c",
        own / "bin/vigilant",
        f"-L{own}/lib/memtrace",
        "-lmemtrace-vgpu",
        f"-Wl,-rpath-link,{own}/lib/memtrace",
    )


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    set_up_aarch64("install_aarch64_kernel")
    folder = tmp_path_factory.mktemp("machine")
    fill(folder / "root")
    execute("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0 >../files", cwd=folder / "root")
    machine = [
        "-M",
        "virt",
        "-cpu",
        "max,pauth-impdef=on,sve256=on",
        "-m",
        1024,
        "-nic",
        "none",
        "-nographic",
        "-no-reboot",
    ]
    boot = [
        "-kernel",
        next(KERNEL.glob("boot/vmlinuz-*")),
        "-initrd",
        folder / "files",
        "-append",
        "quiet panic=-1",
    ]
    console = execute("qemu-system-aarch64", *machine, *boot).stdout
    print(console)
    return {name: outcome.strip() for name, outcome in re.findall(r"trial ([\w ]+): (.*)", console)}


@pytest.mark.parametrize("activity", ["spin", "wait"])
def test_an_attach_leaves_the_thread_as_it_was(trials, activity):
    assert trials[f"injections {activity}"] == "8"
    assert trials[f"attach {activity}"].endswith("true")
    assert trials[f"job {activity}"] == "undisturbed"


def test_the_sandbox_protects_files_and_servers(trials):
    assert trials["files"] == "old written 644"
    assert trials["network outside"] == "old"
    assert "unreached" in trials["network inside"]
    # Only the seccomp filter can tell where the job meant to connect.
    assert "blocked a connection to 127.0.0.1 port 8080" in trials["network inside"]
