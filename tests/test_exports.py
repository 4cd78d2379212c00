"""The exports, against PyTorch's own snapshot, tools and counters."""

import itertools
import json
import pickle
import pickletools
import re
import shutil
from collections import Counter

import pytest
from harness import (
    MIB,
    ONE_PYTHON,
    PROGRAMS,
    line_of,
    memtrace,
    on_vgpu,
    record,
    record_rank,
    report,
    run_job,
    unpack_fixture,
)

pytestmark = pytest.mark.usual_release(12)

SCRIPT = PROGRAMS / "snapshotted.py"
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}

# Those of the unpickler in PyTorch's MemoryViz.js, as far as we use them.
VIEWERS_OPCODES = {
    *("PROTO", "STOP", "MARK", "BININT", "BININT1", "LONG1", "NEWTRUE", "NEWFALSE", "BINUNICODE"),
    *("EMPTY_DICT", "SETITEMS", "EMPTY_LIST", "APPEND", "MEMOIZE", "BINGET", "LONG_BINGET"),
}


def export(run, kind, folder, *options):
    path = folder / f"export.{kind}"
    assert memtrace("export", run, "--format", kind, "-o", path, *options).stdout == ""
    return path


def snapshot_of(run, folder, *options):
    return pickle.loads(export(run, "snapshot", folder, *options).read_bytes())


def events_of(run, folder, *options):
    return json.loads(export(run, "perfetto", folder, *options).read_text())["traceEvents"]


def layout(snapshot):
    """Neighbouring holes are one: we cannot tell them apart."""
    return sorted(
        (
            segment["address"],
            segment["total_size"],
            segment["allocated_size"],
            [
                (block["address"], block["size"])
                for block in segment["blocks"]
                if block["state"] != "inactive"
            ],
        )
        for segment in snapshot["segments"]
    )


def totals(snapshot):
    for segment in snapshot["segments"]:
        ends = itertools.accumulate(
            (block["size"] for block in segment["blocks"]), initial=segment["address"]
        )
        assert list(ends) == [
            *(block["address"] for block in segment["blocks"]),
            segment["address"] + segment["total_size"],
        ]
    return tuple(
        sum(segment[key] for segment in snapshot["segments"]) for key in ("allocated_size", "total_size")
    )


def running_total(entries, growing, shrinking):
    signs = dict.fromkeys(growing, 1) | dict.fromkeys(shrinking, -1)
    return list(itertools.accumulate(entry["size"] * signs.get(entry["action"], 0) for entry in entries))


@pytest.fixture(scope="module", params=[{}, EXPANDABLE], ids=["native", "expandable"])
def run(python, request, tmp_path_factory):
    return record(tmp_path_factory.mktemp("run"), python, SCRIPT, "own", fresh=True, **request.param)


def test_a_snapshot_is_what_pytorch_would_have_dumped(run, tmp_path):
    ours, own = snapshot_of(run.run, tmp_path), pickle.loads((run.run.parent / "own.pickle").read_bytes())
    assert totals(ours) == (run.truth["allocated"], run.truth["reserved"])
    assert layout(ours) == layout(own)

    def story(snapshot):
        return [
            (entry["action"], entry.get("addr"))
            for entry in snapshot["device_traces"][0]
            if entry["action"]
            in ("alloc", "free_requested", "free_completed", "segment_alloc", "segment_free", "oom")
        ]

    assert story(ours) == story(own)
    (entries,) = ours["device_traces"]
    assert max(running_total(entries, ["alloc"], ["free_completed"])) == run.truth["max_allocated"]
    reserved = running_total(entries, ["segment_alloc", "segment_map"], ["segment_free", "segment_unmap"])
    assert (max(reserved), reserved[-1]) == (run.truth["max_reserved"], run.truth["reserved"])

    def stack_of_first_activation(snapshot):
        entry = next(
            e for e in snapshot["device_traces"][0] if e["action"] == "alloc" and e["size"] == 64 * MIB
        )
        return [(frame["filename"], frame["line"], frame["name"]) for frame in entry["frames"]]

    assert stack_of_first_activation(ours) == stack_of_first_activation(own)


def test_pytorchs_tools_read_a_snapshot_with_the_same_totals(run, python, tmp_path):
    path = export(run.run, "snapshot", tmp_path)
    ours, own = (
        json.loads(run_job(tmp_path, python, PROGRAMS / "read_snapshot.py", file).result.stdout)
        for file in (path, run.run.parent / "own.pickle")
    )
    assert re.findall(r"(?:segments|total_reserved): .*", ours["stats"]) == re.findall(
        r"(?:segments|total_reserved): .*", own["stats"]
    )
    assert f"total_allocated: {run.truth['allocated'] / MIB:.1f}MiB" in ours["stats"]
    assert len(re.findall(r"^\w+ = \w+\[", ours["trace"], re.MULTILINE)) == run.truth["allocations"]
    assert "raise OutOfMemoryError" in ours["trace"]
    assert sum(int(line.rpartition(" ")[2]) for line in ours["stacks"].splitlines()) == run.truth["reserved"]
    assert {opcode.name for opcode, _, _ in pickletools.genops(path.read_bytes())} <= VIEWERS_OPCODES


def test_a_snapshots_categories_are_the_roles(run, tmp_path):
    snapshot, moment = snapshot_of(run.run, tmp_path, "--at", "peak"), run.at("peak")
    roles = Counter({role: size for role, size in moment["roles"].items() if size})
    live, held = {}, Counter()
    for entry in snapshot["device_traces"][0]:
        if entry["action"] == "alloc":
            live[entry["addr"]] = entry
        elif entry["action"] == "free_completed":
            del live[entry["addr"]]
    for entry in live.values():
        held[entry["category"]] += entry["size"]
    assert held == roles
    assert totals(snapshot) == (run.truth["max_allocated"], moment["allocated"] + moment["overhead"]["cache"])
    assert "unknown" in [entry.get("category") for entry in snapshot["device_traces"][0]], (
        "or the viewer fails"
    )


@pytest.mark.parametrize("name", ["native", "expandable", "async", "oom", "jax"])
def test_snapshots_of_a_real_gpu_with_and_without_a_layout(name, tmp_path):
    trace = unpack_fixture(f"h200/{name}", tmp_path)
    moment = report(trace)["gpus"][0]["moment"]
    expected = (moment["allocated"], moment["allocated"] + moment["overhead"]["cache"])
    assert totals(snapshot_of(trace, tmp_path, "--at", "peak")) == expected


def test_stacks_leave_out_the_virtual_gpus_kernels(tmp_path):
    source = "import torch; kept = torch.ones(1024, 1024, device='cuda').exp()"
    job = record(tmp_path, ONE_PYTHON, "-c", source, vgpu=on_vgpu(values=True))
    folded = export(job.run, "folded", tmp_path).read_text()
    assert "<string>" in folded
    assert "memtrace_vgpu/dispatch.py" not in folded + memtrace("report", job.run, "--stacks").stdout


def test_folded_stacks_sum_to_the_moment(run, tmp_path):
    for options, name in (([], "peak"), (["--at", "2:forward"], "2:forward")):
        roles = Counter()
        lines = export(run.run, "folded", tmp_path, *options).read_text().splitlines()
        for line in lines:
            role, size = re.fullmatch(r"<module> \(.*snapshotted.py:\d+\);.*\[(\w+)\] (\d+)", line).groups()
            roles[role] += int(size)
        assert roles == +Counter(run.at(name)["roles"])
        assert len({line.rpartition(" ")[0] for line in lines}) == len(lines)
    assert any(f":{line_of(SCRIPT, 'the passes')});" in line and "[activations]" in line for line in lines)


def test_perfetto_has_counters_steps_phases_and_ooms(run, tmp_path):
    events = events_of(run.run, tmp_path)

    def counter(name):
        return [event for event in events if event["ph"] == "C" and event["name"] == name]

    for name in ("allocated", "reserved"):
        assert max(event["args"]["bytes"] for event in counter(name)) == run.truth[f"max_{name}"]
    fullest = max(counter("role"), key=lambda event: sum(event["args"].values()))
    assert +Counter(fullest["args"]) == +Counter(run.at("peak")["roles"])
    assert fullest["ts"] == run.at("peak")["microseconds"]
    assert [event["args"]["request"] for event in events if event["ph"] == "i"] == [1 << 40]

    steps, phases = ([event for event in events if event.get("cat") == kind] for kind in ("step", "phase"))
    assert [step["name"] for step in steps] == [f"step {number}" for number in range(4)]
    for slices in (steps, phases):
        assert all(a["ts"] + a["dur"] == b["ts"] for a, b in zip(slices, slices[1:]))
    of_second = {phase["name"]: phase for phase in phases if phase["args"]["step"] == 2}
    assert [name for name in of_second if name not in ("other", "data")] == [
        "forward",
        "backward",
        "optimizer",
    ]
    backward = of_second["backward"]
    assert backward["ts"] < run.at("2:backward")["microseconds"] <= backward["ts"] + backward["dur"]


def test_perfetto_nests_recomputation_and_ranges(tmp_path):
    def inside(events, inner, outer):
        outers = [event for event in events if event["name"] == outer]
        return [
            any(
                o["tid"] == i["tid"] and o["ts"] <= i["ts"] <= i["ts"] + i["dur"] <= o["ts"] + o["dur"]
                for o in outers
            )
            for i in events
            if i["name"] == inner
        ]

    events = events_of(record(tmp_path / "a", ONE_PYTHON, PROGRAMS / "loops.py", "reentrant").run, tmp_path)
    assert inside(events, "recompute", "backward") == [True] * 3 * 4
    events = events_of(record(tmp_path / "b", ONE_PYTHON, PROGRAMS / "allocator.py", "ranges").run, tmp_path)
    assert Counter(event["name"] for event in events if event.get("cat") == "range") == {
        "build": 1,
        "train": 3,
        "inspect": 3,
    }


def test_ranks(allocate, tmp_path):
    run = tmp_path / "run"
    for rank, size in enumerate([3 * MIB, MIB]):
        record_rank(run, rank, allocate, size, WORLD_SIZE=2)

    def processes(*options):
        return [
            event["args"]["name"]
            for event in events_of(run, tmp_path, *options)
            if event["name"] == "process_name"
        ]

    assert [(name[:6], "prediction" in name) for name in processes()] == [("rank 0", True), ("rank 1", True)]
    assert [name[:6] for name in processes("--rank", 1)] == ["rank 1"]
    assert totals(snapshot_of(run, tmp_path))[0] == 3 * MIB
    assert export(run, "folded", tmp_path, "--rank", 1).read_text().endswith(f"[other] {MIB}\n")


def test_users_text_stays_text(tmp_path):
    name = 'a;b "c"\n模型'
    script = shutil.copy(PROGRAMS / "named.py", tmp_path / f"{name}\udcff.py")
    run = record(tmp_path, ONE_PYTHON, script, name, fresh=True, status=1).run
    for line in export(run, "folded", tmp_path).read_text().splitlines():
        assert re.fullmatch(r'<module> \(.*a\\x3bb "c"\\x0a模型\\xff.py:\d+\)', line.split(";")[0])
    assert 'a;b "c"\\x0a模型' in [event["name"] for event in events_of(run, tmp_path)]
    assert snapshot_of(run, tmp_path)["device_traces"][0][0]["frames"][-1]["filename"].endswith(
        f"{name}\\xff.py"
    )
