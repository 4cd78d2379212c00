"""Ranks where a launcher passes on variables that are not the process's own, and torchrun's restarts."""

import shlex
import sys

import pytest
from harness import (
    FRAMEWORKS,
    LIBRARY,
    MEMTRACE,
    MIB,
    ONE_PYTHON,
    PROGRAMS,
    diff,
    execute,
    memtrace,
    on_vgpu,
    record,
    report,
    report_text,
    torchrun,
)
from test_ranks import free_port

SBATCH = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8"
PTY = f"{SBATCH} SLURM_STEP_ID=0 SLURM_PTY_PORT=4242 SLURM_JOB_NAME=bash"


def variables_in(text):
    return dict(word.split("=") for word in text.split())


def ranks_in(run):
    return [(gpu["rank"], gpu["world_size"]) for gpu in report(run)["gpus"]]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (SBATCH, (0, 1)),
        (f"{SBATCH} SLURM_STEP_ID=4294967290", (0, 1)),  # salloc's own shell
        (f"{PTY} SLURM_STEP_NUM_TASKS=8", (0, None)),
        (f"{SBATCH} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=8", (0, 8)),
        (f"{SBATCH} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1", (0, 1)),
        (f"{SBATCH} NODE_RANK=0 LOCAL_RANK=1 WORLD_SIZE=2", (1, 2)),
        (f"{PTY} NODE_RANK=0 LOCAL_RANK=0 WORLD_SIZE=2", (0, 2)),
        (f"{PTY} NODE_RANK=0 LOCAL_RANK=1 WORLD_SIZE=2", (1, 2)),
        ("RANK=0 NODE_RANK=0 LOCAL_RANK=1 WORLD_SIZE=2", (1, 2)),
        ("RANK=1 NODE_RANK=1 LOCAL_RANK=0 WORLD_SIZE=2", (1, 2)),
        (
            "RANK=9 NODE_RANK=0 LOCAL_RANK=1 WORLD_SIZE=16",
            (9, 16),
        ),  # a NODE_RANK that sbatch's script exported
        ("SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=9 SLURM_NTASKS=16 LOCAL_RANK=1", (9, 16)),
    ],
    ids=str,
)
def test_the_rank_that_variables_give(variables, expected, allocate, tmp_path):
    run = record(tmp_path, allocate, MIB, MEMTRACE_RANKS=expected[0], **variables_in(variables))
    assert ranks_in(run.run) == [expected]


# As Lightning does: it starts the node's other ranks, and is the first itself.
STARTS_NODE = """
import os, subprocess, sys
os.environ.update(LOCAL_RANK="0", WORLD_SIZE="12")
command = [sys.argv[1], "4096", "wait"]
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
gate = ["sh", "-c", 'read go; exec "$@"', "sh"]
others = [subprocess.Popen(gate + command, env=os.environ | {"LOCAL_RANK": str(n)}, **pipes) for n in (1, 2)]
for other in others:
    other.stdin.write(b"go\\n"), other.stdin.flush(), other.stdout.readline()
import ctypes
ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(4096))
for other in others:
    other.communicate()
"""


def test_the_ranks_of_a_later_pod(allocate, tmp_path):
    """The third of four, with three ranks on each."""
    pod = {"RANK": 2, "NODE_RANK": 2, "WORLD_SIZE": 4, "MEMTRACE_RANKS": "6,7"}
    run = record(tmp_path, sys.executable, "-c", STARTS_NODE, allocate, vgpu=on_vgpu(), **pod)
    assert ranks_in(run.run) == [(6, 12), (7, 12)]


@pytest.mark.parametrize(
    ("variables", "strategy", "chosen"),
    [
        ("RANK=0 WORLD_SIZE=1", "ddp", "1"),
        pytest.param("RANK=0 WORLD_SIZE=1", "ddp", "0,1", marks=pytest.mark.thorough),
        pytest.param("RANK=0 WORLD_SIZE=1", "ddp_spawn", "1", marks=pytest.mark.thorough),
        pytest.param(PTY, "ddp", "0,1", marks=pytest.mark.thorough),
    ],
    ids=str,
)
def test_lightnings_own_launcher(variables, strategy, chosen, tmp_path):
    settings = {"PYTHONPATH": FRAMEWORKS, "MEMTRACE_RANKS": chosen, **variables_in(variables)}
    command = [ONE_PYTHON, PROGRAMS / "lightning_ranks.py", 1, strategy]
    run = record(tmp_path, *command, vgpu=on_vgpu("a10", "--gpus", 2, values=True), fresh=True, **settings)
    ranks = [int(rank) for rank in chosen.split(",")]
    assert ranks_in(run.run) == [(rank, 2) for rank in ranks]
    peaks = [gpu["max_allocated"] for gpu in run.report()["gpus"]]
    assert peaks == [run.truths[rank]["max_allocated"] for rank in ranks]
    memtrace("check", run.run)


@pytest.mark.thorough
def test_lightning_in_two_pods(tmp_path):
    job = shlex.join(map(str, [ONE_PYTHON, PROGRAMS / "lightning_ranks.py", 2, "ddp"]))
    line = f"RANK=1 NODE_RANK=1 {job} & RANK=0 NODE_RANK=0 {job} && wait $!"
    meeting = {"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    settings = {"PYTHONPATH": FRAMEWORKS, "MEMTRACE_RANKS": "2", **meeting}
    run = record(tmp_path, "sh", "-c", line, vgpu=on_vgpu("a10", "--gpus", 2, values=True), **settings)
    assert (ranks_in(run.run), run.gpu()["max_allocated"]) == ([(2, 4)], run.truths[2]["max_allocated"])


@pytest.mark.parametrize(
    "is_inside",
    [False, pytest.param(True, marks=pytest.mark.thorough)],
    ids=["before torchrun", "in each rank"],
)
def test_the_last_of_torchruns_attempts_counts(is_inside, allocate, tmp_path):
    first = f'{allocate} {9 * MIB}; test "$RANK" = 0'
    line = f'if test "$TORCHELASTIC_RESTART_COUNT" = 0; then {first}; else {allocate} {MIB}; fi'
    tracer, run = [MEMTRACE, "run", "-o", tmp_path / "run", "--"], tmp_path / "run"
    launcher = torchrun(ONE_PYTHON, 2, "--max-restarts", 1, "--no-python")
    command = [*launcher, *tracer] if is_inside else [*tracer, *launcher]
    execute(*on_vgpu(), *command, "sh", "-c", line, cwd=tmp_path)
    result = report(run)
    assert [(gpu["rank"], gpu["max_allocated"]) for gpu in result["gpus"]] == [(0, MIB), (1, MIB)]
    assert result["earlier_attempts"] == 1
    assert "this is attempt 2" in report_text(run)
    assert "attempt 2" in memtrace("check", run, "--max-peak", "2MiB").stdout
    assert "attempt 2" in " ".join(diff(run, run)["explanation"])
    assert "attempt 2" in memtrace("export", run, "--format", "folded", "-o", tmp_path / "out").stderr
    assert {report(trace)["gpus"][0]["max_allocated"] for trace in run.glob("*.mtrace")} == {MIB, 9 * MIB}


def test_restarts_that_no_agent_counted(allocate, tmp_path):
    """A node is lost. The other's agent starts its worker again, in a smaller world and at the same count."""

    def worker(rank, ranks, *actions):
        variables = f"TORCHELASTIC_RESTART_COUNT=0 LOCAL_RANK=0 RANK={rank} WORLD_SIZE={ranks}"
        # A process's start is known only to a hundredth of a second, and no two may start together.
        return f"{variables} {allocate} {' '.join(map(str, actions))}; sleep 0.05"

    lost = shlex.join(["sh", "-c", worker(1, 2, 9 * MIB, "kill")])
    agent = f"{worker(0, 2, 9 * MIB, 'exit=1')}; {lost}; {worker(0, 1, MIB)}"
    execute(*on_vgpu(), "sh", "-c", agent, LD_PRELOAD=LIBRARY, MEMTRACE_OUTPUT=tmp_path)
    assert (ranks_in(tmp_path), report(tmp_path)["earlier_attempts"]) == ([(0, 1)], 1)
    memtrace("check", tmp_path, "--max-peak", "2MiB")
