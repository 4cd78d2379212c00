"""The aarch64 build, under qemu-user, with Debian's CPython and PyPI's PyTorch for aarch64."""

import json
import platform
import re
import shutil
import zipfile

import pytest
from harness import (
    CACHE,
    MIB,
    PROGRAMS,
    ROOT,
    Recording,
    assert_totals_equal,
    execute,
    line_of,
    read_truths,
    set_up_aarch64,
)
from licences import check_wheel

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(platform.machine() == "aarch64", reason="all the other tests run on aarch64 here"),
]

BUILD = ROOT / "build/aarch64"
SYSROOT = CACHE / "aarch64-root"
PROCESSOR = "max,pauth-impdef=on,sve=off,sme=off"  # scripts/aarch64.sh has the reasons.
# With 64 KiB pages, qemu refuses system calls on the rest of the loader's last page, where the loader
# starts its heap. A copy of this does not fit there, and so moves the heap.
PADDING = "GLIBC_TUNABLES=" + ":" * 65536
# qemu keeps a record of every page, and the virtual GPU reserves 16 TiB of addresses if it may.
LIMITS = ["prlimit", f"--as={60 << 30}", f"--data={8 << 30}", "--core=0"]
SCRIPT = PROGRAMS / "every_hook.py"
WEIGHTS, BATCH = 3 * 4 * MIB, 8 * MIB


def emulated(*command, page=4096):
    """The kernel cannot start such a program by itself, so each in a chain of commands needs these words."""
    options = ["-L", SYSROOT, "-cpu", PROCESSOR, "-p", page, "-E", PADDING]
    return [shutil.which("qemu-aarch64-static"), *options, *command]


def record_emulated(folder, prefix, *arguments, page=4096, is_preloaded=True, **variables):
    command = emulated(prefix / "bin/memtrace", page=page)
    launcher = [*command, "vgpu", "--gpu", "gh200", "--unprotected", "--no-values", "--"]
    tracer = [*command, "run", "-o", "run", "--"] * is_preloaded
    job = emulated(SYSROOT / "usr/bin/python3", SCRIPT, *arguments, page=page)
    paths = f"{CACHE}/torch-aarch64:{BUILD}/python"
    result = execute(
        *LIMITS, *launcher, *tracer, *job, cwd=folder, TRUTH=folder / "truth", PYTHONPATH=paths, **variables
    )
    run = Recording(folder / "run", result, read_truths(folder))
    assert (run.truth["machine"], run.truth["page"]) == ("aarch64", page)
    return run


@pytest.fixture(scope="module", autouse=True)
def built():
    set_up_aarch64("install_aarch64_pytorch")


@pytest.fixture(scope="module", params=[4096, 65536])
def run(request, tmp_path_factory):
    return record_emulated(tmp_path_factory.mktemp("aarch64"), BUILD, page=request.param)


def shapes_at_end(run):
    return {(row["dtype"], *(row["shape"] or ())) for row in run.at("end")["tensors"]}


def test_totals_equal_the_counters(run):
    assert_totals_equal(run.gpu(), run.truth)
    assert not run.warnings


def test_the_command_reads_a_run_as_it_does_on_x86_64(run):
    text = execute(
        *emulated(BUILD / "bin/memtrace", page=run.truth["page"]), "report", run.run, "--json"
    ).stdout
    assert json.loads(text) == run.report()


def test_shapes(run):
    assert {("float32", 1024, 1024), ("int16", 3, 5, 4096), ("float64", 7, 4096)} <= shapes_at_end(run)
    pinned = [row for row in run.report()["host"]["peak"]["tensors"] if row["shape"] == [11, 4096]]
    assert {row["dtype"] for row in pinned} == {"int32"}


def test_steps_phases_and_roles(run):
    gpu = run.gpu()
    assert (gpu["steps"], gpu["step_source"]) == (12, "optimizer")
    assert {"forward", "backward", "optimizer"} <= set(run.phases(2))
    assert [(row["name"], row["count"]) for row in gpu["ranges"]] == [("my range", 12)]
    roles = run.at("2:forward")["roles"]
    assert roles["weights_trainable"] == run.truth["weights_trainable"] == WEIGHTS
    assert roles["optimizer_state"] == run.truth["optimizer_state"] == 2 * WEIGHTS
    assert (roles["inputs"], roles["gradients"]) == (BATCH, 0)
    assert run.at("2:optimizer")["roles"]["gradients"] == WEIGHTS


def test_stacks(run):
    sites = {row["role"]: row for row in reversed(run.at("2:backward", "--stacks")["sites"])}
    for role, marker, caller in [
        ("inputs", "# the batch", "THPVariable_empty"),
        ("gradients", "# the backward call", "Engine::evaluate_function"),
    ]:
        own = [
            (frame["function"], frame["line"])
            for frame in sites[role]["python_stack"]
            if frame["file"] == str(SCRIPT)
        ]
        assert [name for name, _ in own] == ["train", "run", "<module>"]
        assert own[0][1] == line_of(SCRIPT, marker)
        native = " ".join(frame["function"] or "" for frame in sites[role]["native_stack"])
        assert re.search(f"at::detail::empty.*{caller}", native), native
    assert sites["gradients"]["node"] == "MmBackward0"
    assert line_of(SCRIPT, "# the stream") in [
        row["site"]["line"] for row in run.at("end")["cache"] if row["site"]
    ]


def test_an_exception_passes_through_the_hooks(run):
    (oom,) = run.gpu()["ooms"]
    assert (oom["request"], oom["dtype"], oom["shape"]) == (2 << 40, "bfloat16", [1 << 20, 1 << 20])
    assert oom["site"]["line"] == line_of(SCRIPT, "# the request")


def test_each_recognised_stack_is_the_one_that_unwinding_gives(tmp_path):
    said = record_emulated(tmp_path, BUILD, MEMTRACE_CHECK_STACKS=1).result.stderr
    counts = re.search(r"of (\d+) recognised stacks and (\d+) predicted sites, (\d+) were wrong", said)
    recognised, predicted, wrong = map(int, counts.groups())
    assert recognised > 200 and predicted > 50 and wrong == 0, said


def test_the_library_can_be_loaded_after_pytorch(tmp_path):
    """That leaves no room for static thread-local variables, and rebinds PyTorch's imports."""
    run = record_emulated(tmp_path, BUILD, "api", is_preloaded=False)
    assert run.gpu()["max_allocated"] == run.truth["max_allocated"]
    assert run.gpu()["steps"] == 12
    assert ("int16", 3, 5, 4096) in shapes_at_end(run)


def test_the_wheel(tmp_path):
    wheel = execute(ROOT / "scripts/wheel", "aarch64").stdout.splitlines()[-1]
    assert re.search(r"-py3-none-manylinux\w+_aarch64.whl", wheel)
    zipfile.ZipFile(wheel).extractall(tmp_path)
    assert any(title.startswith("libdw") for title in check_wheel(tmp_path))

    command = tmp_path / "cuda_memtrace/bin/memtrace"
    command.chmod(0o755)
    files = [command, *tmp_path.glob("cuda_memtrace*/**/*.so*")]
    headers = execute("readelf", "--wide", "--file-header", "--segments", "--dynamic", *files).stdout
    assert re.findall(r"Machine: +(\w+)", headers) == ["AArch64"] * len(files)
    assert all(int(alignment, 16) >= 65536 for alignment in re.findall(r"LOAD .* (0x\w+)", headers))
    assert not re.search(r"path: \[(.*:)?/", headers)

    run = record_emulated(tmp_path, tmp_path / "cuda_memtrace")
    assert_totals_equal(run.gpu(), run.truth)
