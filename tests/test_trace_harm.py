"""Whatever becomes of the trace's file, the job goes on as it would have, and so do the user's own files."""

import os
import shutil
import signal

import pytest
from harness import MEMTRACE, PROGRAMS, compile_cuda_program, execute, on_vgpu, record
from jobs import started

STATUS = 7
USERS_FILE = bytes(range(256)) * 4096


@pytest.fixture(scope="module")
def bus_errors(tmp_path_factory):
    return compile_cuda_program(PROGRAMS / "bus_errors.c", tmp_path_factory.mktemp("bin") / "bus_errors", 13)


def empty(trace):
    os.truncate(trace, 0)


def cut_in_half(trace):
    os.truncate(trace, trace.stat().st_size // 2)


def copy_over(trace):
    trace.write_bytes(USERS_FILE)


def move_over(trace):
    other = trace.with_name("other")
    other.write_bytes(USERS_FILE)
    other.rename(trace)


def remove_run(trace):
    shutil.rmtree(trace.parent)


def run_with_mishap(program, mishap, words, folder, **variables):
    """Returns the job's output after the pause, memtrace's warnings, and what is left of the trace."""
    tracer = [MEMTRACE, "run", "-o", folder / "run", "--"]
    with started(*on_vgpu(), *tracer, program, *words.split(), cwd=folder, **variables) as job:
        assert job.stdout.readline() == "paused\n"
        (trace,) = (folder / "run").glob("*.mtrace")
        mishap(trace)
        out, err = job.communicate("\n")
    assert job.returncode == STATUS, err
    warnings = [line for line in err.splitlines() if "The job goes on" in line]
    return out, warnings, trace.read_bytes() if trace.exists() else None


@pytest.mark.parametrize("mishap", [empty, cut_in_half, copy_over, move_over, remove_run])
@pytest.mark.parametrize("is_mappable", [True, False], ids=["mapped", "buffered"])
def test_the_job_outlives_its_trace(bus_errors, saboteur, mishap, is_mappable, tmp_path):
    variables = {} if is_mappable else {"LD_PRELOAD": saboteur, "SABOTAGE": "unmappable"}
    out, warnings, left = run_with_mishap(
        bus_errors, mishap, "churn pause churn churn", tmp_path, **variables
    )
    assert (out, len(warnings)) == ("done\n", 1)
    assert "emptied, replaced or removed" in warnings[0]
    assert left == {empty: b"", copy_over: USERS_FILE, move_over: USERS_FILE}.get(mishap, left)


def test_a_trace_that_is_removed_just_before_the_end_is_said_too(bus_errors, tmp_path):
    assert len(run_with_mishap(bus_errors, remove_run, "churn pause", tmp_path)[1]) == 1


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("churn pause", ""),
        ("handle churn pause churn fault", f"caught {1100 + signal.SIGBUS}\n"),
        ("churn handle pause churn fault", f"caught {1100 + signal.SIGBUS}\n"),
        ("churn pause signal churn send", f"was default 1\ncaught {signal.SIGBUS:d}\n"),
        ("churn ignore spawn pause churn send", ""),
        ("churn block pause churn show", "default 1, ours 0, blocked 1\n"),
        ("churn block pause thread", ""),
    ],
)
def test_an_emptied_trace_is_kept_from_the_jobs_own_handling(bus_errors, words, shown, tmp_path):
    out, warnings, _ = run_with_mishap(bus_errors, empty, words, tmp_path)
    assert (out, len(warnings)) == (shown + "done\n", 1)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("churn show fault", -signal.SIGBUS),
        ("churn send", -signal.SIGBUS),
        ("churn ignore send show fault", -signal.SIGBUS),
        ("churn handle block churn fault", -signal.SIGBUS),
        ("churn once fault show fault", -signal.SIGBUS),
        ("handle churn show fault send spawn show fault", STATUS),
        ("churn signal fault signal send", STATUS),
    ],
)
def test_the_jobs_own_bus_errors_are_as_without_memtrace(bus_errors, words, status, tmp_path):
    command = ["prlimit", "--core=0", bus_errors, *words.split()]
    plain = execute(*on_vgpu(), *command, status=status)
    assert record(tmp_path, *command, vgpu=on_vgpu(), status=status).result.stdout == plain.stdout
