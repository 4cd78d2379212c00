"""`check` gives 1 for a job that died, 2 for a run that cannot show what was asked, and 0 only otherwise."""

import shlex
import signal

import pytest
from harness import (
    LIBRARY,
    MEMTRACE,
    MIB,
    ONE_PYTHON,
    PROGRAMS,
    execute,
    memtrace,
    on_vgpu,
    record,
    record_rank,
    report,
    unpack_fixture,
)
from jobs import Attach, finish, running, started

FATES = PROGRAMS / "fates.py"

# SIGALRM tells `timeout` that the time is up, once the program has allocated.
TIMES_OUT = (
    "mkfifo in out; timeout -s SIGNAL 600 {} 4096 wait <>in >out & read line <out; kill -ALRM $!; wait"
)


def check(run, status, *options):
    """All that it says, on one line."""
    result = memtrace("check", run, *(options or ("--max-peak", "1GiB")), status=None)
    said = " ".join((result.stdout + result.stderr).split())
    assert result.returncode == status, said
    assert ("PASS" in said, "FAIL" in said) == (status == 0, status == 1), said
    return said


def one_of_four(allocate, run, rank, *actions, **variables):
    record_rank(run, rank, allocate, MIB, *actions, status=None, WORLD_SIZE=4, **variables)


@pytest.mark.parametrize("host", [1, 0], ids=["", "no host"])
@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("exit=3", "exited with status 3"),
        ("quit=4", "exited with status 4"),
        (f"signal={signal.SIGTERM:d}", "stopped with SIGTERM"),
        (f"signal={signal.SIGABRT:d}", "killed, or crashed"),
        (f"signal={signal.SIGSEGV:d}", "killed, or crashed"),
        (f"signal={signal.SIGKILL:d}", "killed, or crashed"),
    ],
)
def test_a_job_that_died_fails(action, cause, host, allocate, tmp_path):
    run = record(tmp_path, allocate, MIB, action, status=None, MEMTRACE_HOST=host).run
    assert cause in check(run, 1)
    check(run, 1, "--no-growth")  # which has too few steps to go by


@pytest.mark.parametrize("action", ["exit=0", "quit=0"])
def test_a_job_that_exits_with_0_passes(action, allocate, tmp_path):
    run = record(tmp_path, allocate, MIB, action)
    check(run.run, 0)
    assert run.gpu()["exit_status"] == 0


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("setup_fails", "exited with status 1, before it had finished a step"),
        ("step_fails", "exited with status 1, after 4 steps"),
        ("child_fails", "exited with status 1, after 4 steps"),
        ("interrupted", "stopped with SIGINT"),
    ],
)
def test_an_uncaught_exception_fails(how, cause, tmp_path):
    assert cause in check(record(tmp_path, ONE_PYTHON, FATES, how, status=None).run, 1)


@pytest.mark.parametrize(
    "how", ["pool", "helper_killed", "program_killed", "probe_fails", "catches_oom_and_quits"]
)
def test_how_a_healthy_job_ends_its_helpers_is_its_own_affair(how, allocate, tmp_path):
    run = record(tmp_path, ONE_PYTHON, FATES, how, allocate)
    check(run.run, 0)
    assert run.findings("killed") == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("exit 5", "the command exited with status 5 before it recorded anything"),
        ("{} 4096 && false", "the command exited with status 1"),
        ("{} 4096; kill -TERM $$", "the command exited with status 143"),
        ("{0} 4096 exit=6; {0} 4096", "exited with status 6"),
        (TIMES_OUT.replace("SIGNAL", "TERM"), "stopped with SIGTERM"),
        (TIMES_OUT.replace("SIGNAL", "KILL"), "stopped with SIGKILL"),
    ],
)
def test_a_launch_line_that_failed(line, cause, allocate, tmp_path):
    run = record(tmp_path, "sh", "-c", line.format(shlex.quote(str(allocate))), status=None).run
    assert cause in check(run, 1)
    memtrace("run", "--force", "-o", run, "--", *on_vgpu(), allocate, MIB)
    check(run, 0)


def test_a_thread_that_died_of_an_oom_cannot_pass(tmp_path):
    assert "ran out of memory" in check(record(tmp_path, ONE_PYTHON, FATES, "thread_ooms").run, 2)


@pytest.mark.parametrize("how", ["quick_exit", "_Exit"])
def test_libcs_other_exits_are_no_crash(how, tmp_path):
    check(record(tmp_path, ONE_PYTHON, FATES, how).run, 0)


@pytest.mark.parametrize(
    ("how", "status"), [("exec_true", 0), pytest.param("exec_false", 1, marks=pytest.mark.thorough)]
)
def test_a_command_that_ends_with_exec_has_that_programs_status(how, status, tmp_path):
    run = record(tmp_path, ONE_PYTHON, FATES, how, fresh=True, status=status)
    check(run.run, status)
    assert run.gpu()["exit_status"] == status


def test_missing_ranks_cannot_pass_but_can_fail(allocate, tmp_path):
    for rank in (0, 2):
        one_of_four(allocate, tmp_path, rank)
    assert "rank 1 and 1 more are missing" in check(tmp_path, 2)
    assert report(tmp_path)["missing_ranks"] == 2
    check(tmp_path, 1, "--max-peak", "512KiB")
    one_of_four(allocate, tmp_path, 1)
    assert "rank 3 is missing" in check(tmp_path, 2)
    one_of_four(allocate, tmp_path, 3)
    check(tmp_path, 0)


def test_a_launchers_own_trace_is_not_rank_0s(allocate, tmp_path):
    execute(*on_vgpu(), allocate, MIB, LD_PRELOAD=LIBRARY, MEMTRACE_OUTPUT=tmp_path)
    for rank in (1, 2, 3):
        one_of_four(allocate, tmp_path, rank)
    assert "rank 0 is missing" in check(tmp_path, 2)


def test_one_rank_of_several_died(allocate, tmp_path):
    for rank in range(4):
        one_of_four(allocate, tmp_path, rank, *(["exit=1"] if rank == 2 else [MIB]))
    assert "rank 2 exited with status 1" in check(tmp_path, 1)


def test_ranks_that_were_left_out_are_not_missing(allocate, tmp_path):
    for rank in range(3):
        one_of_four(allocate, tmp_path, rank, MEMTRACE_RANKS="1,3")
    assert "rank 3 is missing" in check(tmp_path, 2)
    one_of_four(allocate, tmp_path, 3, MEMTRACE_RANKS="1,3")
    check(tmp_path, 0)


def test_an_attach_to_one_rank_passes_while_the_job_goes_on(allocate, tmp_path):
    command = [allocate, MIB, "wait", MIB, "wait"]
    with running("woken", *command, cwd=tmp_path, RANK=2, WORLD_SIZE=4) as job:
        with Attach(job, tmp_path / "run"):
            print(file=job.stdin, flush=True)
            job.stdout.readline()
        check(tmp_path / "run", 0)
        finish(job)


def test_a_job_that_is_still_running_cannot_pass_but_can_fail(allocate, tmp_path):
    with started(*on_vgpu(), MEMTRACE, "run", "-o", "run", "--", allocate, MIB, "wait", cwd=tmp_path) as job:
        job.stdout.readline()
        assert "still running" in check(tmp_path / "run", 2)
        check(tmp_path / "run", 1, "--max-peak", "512KiB")
        job.communicate()
    check(tmp_path / "run", 0)


def test_a_trace_that_filled_its_disk_cannot_pass(allocate, tmp_path):
    limited = ["bash", "-c", 'ulimit -f 256; exec "$@"', "bash"]
    assert "lost" in check(record(tmp_path, *limited, allocate, MIB, *["churn"] * 4).run, 2)


def test_a_job_that_allocated_nothing_cannot_pass(allocate, tmp_path):
    assert "allocated no tensor" in check(record(tmp_path / "idle", allocate, 0).run, 2)
    assert "holds no trace" in check(record(tmp_path / "none", "true").run, 2)


def test_a_limit_on_cpu_tensors_is_said(tmp_path):
    beside_gpu = record(tmp_path / "beside", ONE_PYTHON, FATES, "cpu").run
    assert "had a GPU and put nothing on it" in check(beside_gpu, 2)
    assert "applied to its CPU tensors" in check(beside_gpu, 1, "--max-peak", "1MiB")
    check(beside_gpu, 0, "--no-growth")
    source = f"import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''; exec(open({str(FATES)!r}).read())"
    alone = record(tmp_path / "alone", ONE_PYTHON, "-c", source, "cpu").run
    assert "applied to its CPU tensors" in check(alone, 0)


def test_a_run_that_fit_stopped_passes(tmp_path):
    source = f"import sys; sys.argv[1:] = ['']; exec(open({str(FATES)!r}).read()); train(10**9)"
    memtrace("fit", "--gpu", "a10", "-o", tmp_path / "run", "--", ONE_PYTHON, "-c", source, cwd=tmp_path)
    check(tmp_path / "run", 0, "--max-peak", "1GiB", "--no-growth")


@pytest.mark.parametrize(
    ("name", "status"),
    [("format-1", 0), ("format-2", 0), ("h200/native", 0), ("h200/oom", 1), ("h200/nccl", 2)],
)
def test_older_traces(name, status, tmp_path):
    """The last is one rank of two."""
    check(unpack_fixture(name, tmp_path), status, "--max-peak", "140GiB")
