"""Traces that are unfinished, old or damaged."""

import json
import random
import signal
import struct
import subprocess

import pytest
from harness import (
    FIXTURES,
    MEMTRACE,
    MIB,
    assert_adds_up,
    assert_totals_equal,
    environment,
    execute,
    memtrace,
    on_vgpu,
    record,
    report,
    unpack_fixture,
)

COMPRESSED = 3  # a kind of chunk


def unpack(version, folder):
    return unpack_fixture(f"format-{version}", folder)


def test_a_killed_job_loses_nothing(allocate, tmp_path):
    run = record(tmp_path, allocate, "churn", MIB, "kill", status=-signal.SIGKILL)
    gpu = run.gpu("--at", "end")
    assert (gpu["ended"], gpu["allocations"], gpu["moment"]["allocated"]) == ("unknown", 20001, MIB)
    assert "ended without warning" in run.text()


@pytest.mark.parametrize("sabotage", ["", "unmappable"])
def test_a_long_trace_is_compressed(allocate, saboteur, sabotage, tmp_path):
    run = record(tmp_path, allocate, *["churn"] * 4, LD_PRELOAD=saboteur, SABOTAGE=sabotage)
    (trace,) = run.run.glob("*.mtrace")
    kinds = trace.read_bytes()[64 << 10 :: 64 << 10]
    assert (run.gpu()["allocations"], run.gpu()["lost_events"]) == (4 * 20000, 0)
    assert COMPRESSED in kinds


def test_a_killed_training_job_keeps_its_roles(python, tmp_path):
    source = """
import os, torch
model = torch.nn.Linear(4096, 4096, bias=False).cuda()
optimizer = torch.optim.Adam(model.parameters())
model(torch.ones(8, 4096).cuda()).sum().backward()
optimizer.step()
os.kill(os.getpid(), 9)
"""
    roles = record(tmp_path, python, "-c", source, status=-signal.SIGKILL).at("end")["roles"]
    assert (roles["weights_trainable"], roles["gradients"], roles["optimizer_state"]) == (
        64 * MIB,
        64 * MIB,
        128 * MIB,
    )


def test_a_running_job_can_be_read(allocate, tmp_path):
    words = [
        *on_vgpu(),
        MEMTRACE,
        "run",
        "-o",
        tmp_path,
        "--",
        allocate,
        MIB,
        "wait",
        *["churn"] * 20,
        "wait",
    ]
    with subprocess.Popen(
        [str(w) for w in words], env=environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as job:
        job.stdout.readline()
        (gpu,) = report(tmp_path)["gpus"]
        assert (gpu["ended"], gpu["allocations"], gpu["pid"]) == ("running", 1, job.pid)
        job.stdin.write(b"\n")
        job.stdin.flush()
        counts = [report(tmp_path)["gpus"][0]["allocations"] for _ in range(10)]
        assert counts == sorted(counts)
        job.stdin.close()
    (gpu,) = report(tmp_path)["gpus"]
    assert (gpu["ended"], gpu["allocations"]) == ("exit", 1 + 20 * 20000)


def test_the_first_format_opens_whole(tmp_path):
    truth = json.loads((FIXTURES / "format-1.json").read_text())
    trace = unpack(1, tmp_path)
    (gpu,) = report(trace)["gpus"]
    assert_totals_equal(gpu, truth)
    assert (gpu["steps"], gpu["recomputed"], gpu["ended"]) == (3, True, "exit")
    moment = report(trace, "--at", "2:forward")["gpus"][0]["moment"]
    for role in ("weights_trainable", "optimizer_state", "activations"):
        assert moment["roles"][role] == pytest.approx(truth[role], rel=0.001)
    assert moment["roles"]["workspace"] > 0
    assert "layers.0.linear" in [row["name"] for row in moment["modules"]]


def test_a_released_trace_keeps_its_account(tmp_path):
    """It has mappings, samples, and allocations of NCCL's and of pinned memory."""
    truth = json.loads((FIXTURES / "format-1-account.json").read_text())
    trace = unpack("1-account", tmp_path)
    assert_totals_equal(report(trace)["gpus"][0], truth)
    moment = report(trace, "--at", "3:optimizer", "--segments")["gpus"][0]["moment"]
    assert_adds_up(moment, truth["used"])
    assert [(row["name"], row["bytes"]) for row in moment["libraries"]] == [
        ("NCCL", truth["nccl"]),
        ("PyTorch", truth["pinned"]),
    ]
    assert sum(segment["bytes"] for segment in moment["segments"]) == truth["max_reserved"]


def test_a_released_abridged_trace_opens_whole(tmp_path):
    truth = json.loads((FIXTURES / "format-2.json").read_text())
    whole = report(unpack(2, tmp_path))
    (gpu,) = whole["gpus"]
    assert gpu["abridged"]
    assert_totals_equal(gpu, truth)
    assert (gpu["steps"], [oom["step"] for oom in gpu["ooms"]]) == (truth["steps"], [truth["oom_step"]])
    (growth,) = [finding for finding in whole["findings"] if finding["kind"] == "growth"]
    assert growth["bytes"] == pytest.approx(truth["growth"], rel=0.01)


def test_a_released_compressed_trace_opens_whole(tmp_path):
    truth = json.loads((FIXTURES / "format-3.json").read_text())
    (gpu,) = report(unpack(3, tmp_path))["gpus"]
    assert_totals_equal(gpu, truth)
    assert (gpu["steps"], gpu["moment"]["step"], gpu["ended"]) == (truth["steps"], truth["peak_step"], "exit")


@pytest.mark.parametrize("version", [2, 3])
def test_a_trace_cut_at_any_byte_gives_a_report_or_one_message(version, tmp_path):
    """The unit tests try every byte. Here the rest is either missing or zero."""
    trace = unpack(version, tmp_path)
    whole, chance = trace.read_bytes(), random.Random(2)
    for size in [0, 3, 47, len(whole) - 1, *chance.sample(range(len(whole)), 12)]:
        trace.write_bytes(whole[:size])
        (message,) = memtrace("report", trace, status=2).stderr.splitlines()
        assert ("is cut short" if size else "is empty") in message
        trace.write_bytes(whole[:size].ljust(len(whole), b"\0"))
        result = memtrace("report", trace, status=None)
        assert (result.returncode, len(result.stderr.splitlines())) in [(0, 0), (2, 1)]


def trace_of(definitions):
    """Each chunk's records, laid out as docs/trace-format.md says."""
    header = struct.pack("<8sII", b"MEMTRACE", 2, len(definitions))
    chunks = [struct.pack("<IIII", 1, n, len(records), 0) + records for n, records in enumerate(definitions)]
    return b"".join(part.ljust(64 << 10, b"\0") for part in [header, *chunks])


def frame_called_by(caller):
    return bytes([6, 2, caller & 127 | 128, caller >> 7])


@pytest.mark.parametrize(
    "definitions",
    [
        [b"".join(map(frame_called_by, range(1025)))],
        [bytes([5, 0]) * 257],
        [bytes([9, 0]) * 32000] * 132,
    ],
    ids=["a stack too deep", "too many functions", "too many of one type"],
)
def test_a_trace_past_a_limit_is_refused_in_little_memory(definitions, tmp_path):
    (tmp_path / "large.mtrace").write_bytes(trace_of(definitions))
    result = execute("prlimit", f"--as={400 * MIB}", MEMTRACE, "report", tmp_path, status=2)
    assert "holds more than a trace may" in result.stderr


def test_a_sparse_file_cannot_claim_any_size(tmp_path):
    with (tmp_path / "large.mtrace").open("wb") as trace:
        trace.write(struct.pack("<8sII", b"MEMTRACE", 2, 1 << 25))
        trace.truncate(((1 << 25) + 1) << 16)
    result = execute("prlimit", f"--as={400 * MIB}", MEMTRACE, "report", tmp_path, status=2)
    assert "holds more than a trace may" in result.stderr


@pytest.mark.parametrize("version", [1, "1-account"])
def test_damage_gives_a_report_or_one_message(version, tmp_path):
    trace = unpack(version, tmp_path)
    whole, chance = trace.read_bytes(), random.Random(1)
    written = [at for at, byte in enumerate(whole) if byte]
    statuses = set()
    for _ in range(150):
        damaged = bytearray(whole)
        for at in chance.sample(written, chance.choice([1, 1, 4])):
            damaged[at] = chance.randrange(256)
        trace.write_bytes(damaged)
        tables = chance.choice([[], ["--segments", "--libraries"]])
        moment = chance.choice(["peak", "steady", "2:forward", "end"])
        result = memtrace("report", trace, *tables, "--at", moment, status=None)
        assert (result.returncode, len(result.stderr.splitlines())) in [(0, 0), (2, 1)]
        statuses.add(result.returncode)
    assert statuses == {0, 2}
