"""With memtrace loaded, a job's output, exit status and allocations are the same."""

import re
import shutil
import signal
import subprocess
import sys

import pytest
from harness import (
    LIBRARY,
    MIB,
    PROGRAMS,
    assert_totals_equal,
    compile_cuda_program,
    environment,
    execute,
    on_any_gpu,
    on_vgpu,
    record,
    report,
    site_packages,
)


def test_the_library_needs_only_libc():
    needed = re.findall(r"NEEDED.*\[(.*)\]", execute("readelf", "-d", LIBRARY).stdout)
    assert set(needed) - {"libdl.so.2", "libpthread.so.0"} == {"libc.so.6"}


@pytest.mark.parametrize(
    "command",
    [
        ["bash", "-c", "echo out; echo err >&2; ls /; exit 3"],
        ["sh", "-c", "export -p"],
        ["cat"],
        [sys.executable, "-c", "print(1)"],
    ],
    ids=["bash", "sh", "cat", "python"],
)
def test_without_cuda_it_does_and_prints_nothing(command, tmp_path):
    def observe(preload):
        result = execute(*command, cwd=tmp_path, status=None, stdin="in", LD_PRELOAD=preload)
        return result.returncode, result.stdout.replace(str(LIBRARY), ""), result.stderr

    assert observe(LIBRARY) == observe("")
    assert list(tmp_path.iterdir()) == []


def test_pytorch_on_the_cpu_is_left_alone(python, tmp_path):
    source = "import torch; x = torch.ones(3, requires_grad=True); (x * x).sum().backward(); print(x.grad)"
    result = execute(python, "-c", source, cwd=tmp_path, LD_PRELOAD=LIBRARY, CUDA_VISIBLE_DEVICES="")
    assert (result.stdout, result.stderr, list(tmp_path.iterdir())) == ("tensor([2., 2., 2.])\n", "", [])


@pytest.mark.parametrize("is_plugin", [False, True], ids=["linked", "loaded locally"])
def test_nvidias_own_runtime_is_reached(release, is_plugin, tmp_path):
    """With no GPU it can only refuse, but not as a hook would that had failed to find it."""
    flags = ["-shared", "-fPIC"] * is_plugin
    program = compile_cuda_program(PROGRAMS / "allocate.c", tmp_path / "allocate", release, *flags)
    loader = f"import ctypes as c; c.CDLL('{program}').main(2, (c.c_char_p * 2)(b'', b'1000'))"
    command = [sys.executable, "-c", loader] if is_plugin else [program, 1000]

    def observe(preload):
        return execute(*command, cwd=tmp_path, LD_PRELOAD=preload, CUDA_VISIBLE_DEVICES="").stdout

    assert observe(LIBRARY) == observe("")
    assert observe(LIBRARY).startswith(("cudaErrorInsufficientDriver", "cudaErrorNoDevice"))


def test_a_sensitive_job_notices_nothing(python, tmp_path):
    command = [python, PROGRAMS / "sensitive.py"]
    plain, traced = (
        execute(*on_any_gpu(), *command, status=7),
        record(tmp_path, *command, fresh=True, status=7),
    )
    assert traced.result.stdout == plain.stdout
    assert f"profiler saw {MIB}" in plain.stdout
    assert [line for line in traced.result.stderr.splitlines() if line.startswith("memtrace:")][1].startswith(
        "memtrace: peak"
    )
    gpu = traced.gpu()
    assert f"'allocation.all.allocated': {gpu['allocations']}," in plain.stdout
    assert gpu["steps"] == 6


def test_ctrl_c_still_names_the_run(python, tmp_path):
    source = """
import signal, torch
kept = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.raise_signal(signal.SIGINT)
"""
    result = execute(
        *on_vgpu(), python, "-c", source, cwd=tmp_path, LD_PRELOAD=LIBRARY, status=-signal.SIGINT
    )
    (run,) = tmp_path.iterdir()
    assert f"recording to {run}" in result.stderr
    assert result.stderr.count("peak 1.00 GiB") == 1
    assert report(run)["gpus"][0]["ended"] == "exit"


def test_an_untested_pytorch_keeps_what_is_safe(python, tmp_path):
    """The same libraries, in a package that calls itself 2.99."""
    installed, shadow = site_packages(python), tmp_path / "packages/torch"
    shadow.mkdir(parents=True)
    (shadow.parent / "nvidia").symlink_to(installed / "nvidia")
    (shadow / "lib").mkdir()
    for entry in [*(installed / "torch").iterdir(), *(installed / "torch/lib").iterdir()]:
        if entry.name not in ("lib", "version.py", "__pycache__"):
            (shadow / entry.relative_to(installed / "torch")).symlink_to(entry)
    version = (installed / "torch/version.py").read_text()
    (shadow / "version.py").write_text(re.sub(r"__version__ = '2\.\d+", "__version__ = '2.99", version))

    command = [python, PROGRAMS / "loops.py", "plain"]
    run = record(tmp_path / "wary", *command, fresh=True, PYTHONPATH=shadow.parent)
    assert run.result.stderr.count("is untested") == 1
    gpu = run.gpu()
    assert_totals_equal(gpu, run.truth)
    assert (gpu["steps"], gpu["step_source"]) == (3, "backward")
    assert run.at("2:forward")["roles"]["optimizer_state"] == run.truth["optimizer_state"]
    trusting = record(
        tmp_path / "trusting", *command, fresh=True, PYTHONPATH=shadow.parent, MEMTRACE_TRUST_TORCH=1
    )
    assert trusting.gpu()["step_source"] == "optimizer"


def test_two_jobs_from_one_shell_get_two_runs(allocate, tmp_path):
    job = " ".join(f"'{word}'" for word in [*on_vgpu(), allocate, MIB])
    execute("bash", "-c", f"{job}; {job}; true", cwd=tmp_path, LD_PRELOAD=LIBRARY)
    assert [len(report(run)["gpus"]) for run in tmp_path.iterdir()] == [1, 1]


def test_a_relative_folder_stays_put_when_the_job_moves(allocate, tmp_path):
    execute(
        *on_vgpu(), "env", "-C", "/", allocate, MIB, cwd=tmp_path, LD_PRELOAD=LIBRARY, MEMTRACE_OUTPUT="a/b"
    )
    assert report(tmp_path / "a/b")["gpus"][0]["max_allocated"] == MIB


def test_errno_descriptors_and_forks(allocate, tmp_path):
    run = record(tmp_path, allocate, MIB, "close", "churn", "fork", MIB, "exit=5", vgpu=on_vgpu(), status=5)
    assert run.result.stdout == "cudaSuccess, errno kept\n" * 3
    gpu = run.gpu()
    assert (gpu["allocations"], gpu["max_allocated"], gpu["ended"]) == (20002, 2 * MIB, "exit")


def test_an_unwritable_folder_is_said_once(allocate, tmp_path):
    (tmp_path / "file").touch()
    result = execute(
        *on_vgpu(), allocate, MIB, MIB, LD_PRELOAD=LIBRARY, MEMTRACE_OUTPUT=tmp_path / "file/run"
    )
    assert result.stdout == "cudaSuccess, errno kept\n" * 2
    (message,) = result.stderr.splitlines()[1:]
    assert "cannot record to" in message
    assert "MEMTRACE_OUTPUT" in message


def test_a_trace_that_cannot_grow_is_said_once_and_counted(allocate, tmp_path):
    run = record(tmp_path, shutil.which("prlimit"), "--fsize=200000", allocate, "churn")
    assert run.result.stderr.count("cannot write the trace") == 1
    gpu = run.gpu()
    assert gpu["lost_events"] > 0
    assert 0 < gpu["allocations"] < 20000


def test_a_closed_standard_error_does_not_kill_the_job(allocate, tmp_path):
    command = [str(word) for word in [*on_vgpu(), allocate, MIB, "wait"]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, env=environment(LD_PRELOAD=LIBRARY), **pipes) as job:
        job.stdout.readline()
        job.stderr.close()
        job.stdin.close()
    assert job.returncode == 0
