"""Whatever goes wrong, the job's output and exit status are its own, and any loss is counted."""

import itertools
import random
import shutil
import signal
import struct
import subprocess
import time

import pytest
from harness import (
    LIBRARY,
    MEMTRACE,
    MIB,
    ONE_PYTHON,
    PROGRAMS,
    ROOT,
    assert_totals_equal,
    compile_cuda_program,
    environment,
    execute,
    line_of,
    memtrace,
    on_vgpu,
    record,
    report,
    site_packages,
)
from jobs import started, wait_until

STATUS = 7
EXPORTED = (ROOT / "tests/exported_symbols.txt").read_text().split()


@pytest.fixture(scope="module")
def hardships(tmp_path_factory):
    return compile_cuda_program(PROGRAMS / "hardships.c", tmp_path_factory.mktemp("bin") / "hardships", 13)


def endure(folder, *command, **variables):
    run = record(folder, *command, vgpu=on_vgpu(), status=STATUS, **variables)
    assert run.result.stdout == "done\n"
    return run


def test_the_library_exports_only_its_hooks():
    listed = execute("nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARY).stdout
    assert sorted(listed.split()) == EXPORTED
    # Running out of memory must never end the job, so the function that ends the command is not linked.
    linked = execute("nm", "--format=just-symbols", LIBRARY).stdout.split()
    assert "mt_grow" in linked and "mt_out_of_memory" not in linked


def test_sigkill_at_any_moment_loses_no_finished_record(hardships, tmp_path):
    chance, counter, abridged = random.Random(1), tmp_path / "counter", 0
    for attempt in range(100):
        counter.write_bytes(bytes(8))
        run, wanted = tmp_path / str(attempt), chance.randrange(100_000 if attempt % 4 == 0 else 8000)
        words = [*on_vgpu(), MEMTRACE, "run", "--max-size=1MiB", "-o", run, "--", hardships, "count", counter]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(list(map(str, words)), env=environment(), **pipes) as job:
            assert job.stdout.readline() == b"ready\n"
            while struct.unpack("Q", counter.read_bytes())[0] < wanted and job.poll() is None:
                time.sleep(0.001)
            job.kill()
        assert job.returncode == -signal.SIGKILL
        (finished,) = struct.unpack("Q", counter.read_bytes())
        (gpu,) = report(run)["gpus"]
        assert finished <= gpu["allocations"] <= finished + 1
        assert gpu["max_allocated"] == 1000
        abridged += gpu["abridged"] is not None
        shutil.rmtree(run)
    assert abridged > 3


@pytest.mark.parametrize("what", ["exit", "fork"])
def test_threads_that_go_on_allocating(hardships, what, tmp_path):
    for attempt in range(10 if what == "exit" else 1):
        gpu = endure(tmp_path / str(attempt), hardships, what).gpu("--at", "end")
        assert (gpu["ended"], gpu["lost_events"]) == ("exit", 0)
        assert gpu["allocations"] > 1000
        assert MIB <= gpu["moment"]["allocated"] <= gpu["max_allocated"] <= MIB + 3000


def test_children_forked_while_threads_make_tensors(tmp_path):
    source = """
import os, threading, torch, truth
def churn():
    while is_wanted:
        torch.empty(1000, device="cuda"), torch.empty(1000)
is_wanted, threads = True, [threading.Thread(target=churn) for _ in range(2)]
torch.empty(1, device="cuda")
[thread.start() for thread in threads]
for _ in range(20):
    if os.fork() == 0:
        os._exit(torch.empty(1000).dim())
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
is_wanted = False
[thread.join() for thread in threads]
truth.write()
"""
    run = record(tmp_path, ONE_PYTHON, "-c", source)
    assert_totals_equal(run.gpu(), run.truth)
    assert len(list(run.run.iterdir())) == 21


def test_children_forked_while_new_threads_begin(python, tmp_path):
    """A thread's first operator takes a lock of PyTorch's, and so does that of the child's own new thread."""
    source = """
import os, signal, threading, torch
def on_new_thread():
    thread = threading.Thread(target=torch.empty, args=[1])
    thread.start()
    return thread
torch.empty(1, device="cuda")
for _ in range(60):
    threads = [on_new_thread() for _ in range(3)]
    if os.fork() == 0:
        signal.alarm(60)
        on_new_thread().join()
        os._exit(torch.empty(1).dim())
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
    [thread.join() for thread in threads]
"""
    assert record(tmp_path, python, "-c", source).gpu()["allocations"] == 1


def test_exec_begins_a_trace_of_its_own(hardships, tmp_path):
    before, after = sorted(
        endure(tmp_path, hardships, "exec").report()["gpus"], key=lambda gpu: -gpu["allocations"]
    )
    assert before["allocations"] > 1000
    assert (after["allocations"], after["ended"], after["pid"]) == (11, "exit", before["pid"])


def test_signals(hardships, tmp_path):
    gpu = endure(tmp_path, hardships, "signals", 90_000, MEMTRACE_MAX_SIZE="1MiB").gpu()
    assert (gpu["allocations"], gpu["lost_events"]) == (90_002, 0)
    assert gpu["abridged"]


def test_exit_from_a_signal_handler_in_the_middle_of_a_hook(hardships, tmp_path):
    for microseconds in range(500, 4000, 137):
        run = record(
            tmp_path / str(microseconds), hardships, "handler", microseconds, vgpu=on_vgpu(), status=STATUS
        )
        assert MIB <= run.gpu()["max_allocated"] <= MIB + 1000


def test_descriptors_closed_at_any_moment(hardships, tmp_path):
    gpu = endure(tmp_path, hardships, "close", 100_000, MEMTRACE_MAX_SIZE="1MiB").gpu()
    assert (gpu["allocations"], gpu["lost_events"]) == (100_002, 0)


def test_files_with_the_numbers_of_closed_descriptors_are_left_alone(hardships, tmp_path):
    gpu = endure(tmp_path, hardships, "reuse", 5000).gpu()
    assert (gpu["allocations"], gpu["lost_events"]) == (4, 0)


def test_a_library_in_the_place_of_an_unloaded_one_is_not_taken_for_it(hardships, tmp_path):
    plugins = [
        compile_cuda_program(
            PROGRAMS / "plugin.c",
            tmp_path / f"{name}.so",
            13,
            "-shared",
            "-fPIC",
            f"-DNAME={name}",
            f"-DSIZE={size}",
        )
        for name, size in (("north", 512), ("south", 1024))
    ]
    sites = endure(tmp_path, hardships, "plugins", *plugins).at("end")["sites"]
    assert {row["site"]["function"]: row["bytes"] for row in sites} == {
        "north": 600 * 512,
        "south": 600 * 1024,
    }


def test_a_native_stack_10000_deep(hardships, tmp_path):
    (row,) = endure(tmp_path, hardships, "deep", 10_000).at("end")["sites"]
    assert (row["bytes"], row["site"]["line"]) == (3 * MIB, line_of(PROGRAMS / "hardships.c", "the bottom"))


def test_a_python_stack_10000_deep_says_that_it_was_cut(tmp_path):
    source = """
import sys, torch
sys.setrecursionlimit(11000)
def descend(depth):
    return descend(depth - 1) if depth else bottom()
def bottom():
    return torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
kept = descend(10000)
"""
    (tmp_path / "deep.py").write_text(source)
    (row,) = record(tmp_path, ONE_PYTHON, "deep.py").at("peak", "--stacks")["sites"]
    assert (row["bytes"], row["site"]["function"]) == (MIB, "bottom")
    assert "<outer frames>" in str(row)


def test_an_exception_passes_through_every_hook(tmp_path):
    hooks = sorted(name for name in EXPORTED if name.startswith(("_ZN", "cuda")))
    hooks.sort(key=lambda name: "reportMemoryUsage" not in name)
    source, behind, program = PROGRAMS / "thrower.cpp", tmp_path / "libbehind.so", tmp_path / "thrower"
    aliases = [f"-Wl,--defsym={name}=throw_if_armed" for name in hooks]
    execute("g++", "-DBEHIND", "-shared", "-fPIC", source, *aliases, "-o", behind)
    execute("g++", source, behind, "-o", program, "-ldl")
    run = record(tmp_path, program, *hooks, vgpu=[])
    assert run.result.stdout == "caught\n" * len(hooks)
    assert run.gpu()["allocations"] == len(hooks) + 1


def test_an_unknown_python_still_gets_right_totals(tmp_path):
    """The same interpreter, with another number written into it."""
    question = "import platform, sys; print(platform.python_version(), sys.base_prefix)"
    version, prefix = execute(ONE_PYTHON, "-c", question).stdout.split()
    original, future = ONE_PYTHON.read_bytes(), "3.99" + version[4:]
    if f"\0{version}\0".encode() not in original:
        pytest.skip("this Python keeps its version in a library")
    python = tmp_path / "python"
    python.write_bytes(original.replace(f"\0{version}\0".encode(), f"\0{future}\0".encode()))
    python.chmod(0o755)
    run = record(
        tmp_path,
        python,
        PROGRAMS / "loops.py",
        "plain",
        PYTHONHOME=prefix,
        PYTHONPATH=site_packages(ONE_PYTHON),
    )
    (warning,) = run.warnings
    assert f"Python {future} is not supported" in warning
    assert_totals_equal(run.gpu(), run.truth)


def test_a_full_disk_is_said_once_and_counted(hardships, saboteur, tmp_path):
    run = endure(tmp_path, hardships, "churn", 20_000, LD_PRELOAD=saboteur, SABOTAGE="full 5")
    (warning,) = run.warnings
    assert "No space left on device" in warning
    gpu = run.gpu()
    assert gpu["lost_events"] >= 20_001 - gpu["allocations"] > 0
    assert "events could not be recorded" in run.text()


def test_a_filesystem_that_cannot_map(hardships, saboteur, tmp_path):
    run = endure(
        tmp_path,
        hardships,
        "churn",
        90_000,
        LD_PRELOAD=saboteur,
        SABOTAGE="unmappable",
        MEMTRACE_MAX_SIZE="1MiB",
    )
    gpu = run.gpu()
    assert (tmp_path / "sabotaged").exists()
    assert (gpu["allocations"], gpu["lost_events"], run.warnings) == (90_001, 0, [])
    assert gpu["abridged"]


def test_where_nothing_can_be_mapped_the_job_makes_no_call_for_an_event(saboteur, tmp_path):
    """The kernel counts a thread's writes. _exit gives the thread that does write no warning."""
    source = """
import os, torch, truth
def count_writes():
    return int(open("/proc/thread-self/io").read().split("syscw:")[1].split()[0])
torch.empty(1, device="cuda")
before = count_writes()
for _ in range(50000):
    torch.empty(1, device="cuda")
truth.write(writes=count_writes() - before)
os._exit(0)
"""
    run = record(tmp_path, ONE_PYTHON, "-c", source, fresh=True, LD_PRELOAD=saboteur, SABOTAGE="unmappable")
    assert (tmp_path / "sabotaged").exists()
    assert run.truth["writes"] == 0
    assert_totals_equal(run.gpu(), run.truth)


def test_where_nothing_can_be_mapped_an_idle_jobs_records_reach_the_file(allocate, saboteur, tmp_path):
    command = [*on_vgpu(), MEMTRACE, "run", "-o", tmp_path / "run", "--", allocate, MIB, MIB, "wait"]
    with started(*command, cwd=tmp_path, LD_PRELOAD=saboteur, SABOTAGE="unmappable") as job:
        job.stdout.readline()
        wait_until(
            lambda: '"allocations": 2' in memtrace("report", tmp_path / "run", "--json", status=None).stdout
        )


def each_failure(kind, folder, saboteur, *command, stride=lambda nth: 1, **options):
    """Yields the run in which the first such call fails, then the second, and so on to the last."""
    nth = 1
    for attempt in itertools.count():
        run = record(
            folder / str(nth),
            *command,
            vgpu=on_vgpu(),
            LD_PRELOAD=saboteur,
            SABOTAGE=f"{kind} {nth}",
            **options,
        )
        if not (folder / str(nth) / "sabotaged").exists():
            assert attempt > 5
            return
        yield run
        nth += stride(nth)


def assert_whole_or_owned_up(run, allocations):
    assert len(run.warnings) <= 1
    assert [path for path in run.run.iterdir() if path.suffix != ".mtrace"] == []
    result = execute(MEMTRACE, "report", run.run, status=None)
    if result.returncode != 0:
        assert run.warnings, result.stderr
        return
    gpu = run.gpu()
    assert gpu["allocations"] == allocations or gpu["lost_events"] > 0


@pytest.mark.parametrize("kind", ["memory", "file"])
def test_the_nth_call_of_ours_fails(hardships, saboteur, kind, tmp_path):
    for run in each_failure(kind, tmp_path, saboteur, hardships, "churn", 3, status=STATUS):
        assert run.result.stdout == "done\n"
        assert_whole_or_owned_up(run, 4)


@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.thorough)])
def test_the_nth_write_fails_while_the_trace_is_abridged(hardships, saboteur, stride, tmp_path):
    options = {"stride": lambda _: stride, "status": STATUS, "MEMTRACE_MAX_SIZE": "1MiB"}
    for run in each_failure("file", tmp_path, saboteur, hardships, "churn", 90_000, **options):
        assert run.result.stdout == "done\n"
        assert_whole_or_owned_up(run, 90_001)
        assert run.warnings or run.gpu()["abridged"]


@pytest.mark.thorough
def test_the_nth_allocation_of_ours_fails_in_training(saboteur, tmp_path):
    command = [ONE_PYTHON, PROGRAMS / "loops.py", "plain"]
    for run in each_failure(
        "memory", tmp_path, saboteur, *command, fresh=True, stride=lambda nth: nth // 6 + 1
    ):
        assert_whole_or_owned_up(run, run.truth["allocations"])
