"""PyTorch's own snapshots, against its counters and against arithmetic."""

import json
import os
import pickle
import zipfile

import pytest
from harness import MIB, NEWEST_PYTHON, ONE_PYTHON, PROGRAMS, diff, line_of, memtrace, report, run_job
from made_up_snapshots import FORWARD, Device, at_line, frame, snapshot_of, training

SCRIPT = PROGRAMS / "dumps_snapshots.py"
THOROUGH = pytest.mark.thorough


def dump_all(folder, python=ONE_PYTHON, *arguments, **variables):
    run_job(folder, python, SCRIPT, *arguments, **variables)
    return folder


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    return dump_all(tmp_path_factory.mktemp("dumps"))


def counters(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def only_gpu(path, *options):
    (gpu,) = report(path, *options)["gpus"]
    return gpu


def roles_at(path, moment):
    return {role: size for role, size in only_gpu(path, "--at", moment)["moment"]["roles"].items() if size}


def unseen(gpu):
    return {spot["cause"] for spot in gpu["unseen"]}


def kinds(path):
    return [finding["kind"] for finding in report(path)["findings"]]


def saved(folder, value, name="snapshot.pickle", protocol=4):
    path = folder / name
    path.write_bytes(value if isinstance(value, bytes) else pickle.dumps(value, protocol))
    return path


def assert_matches_counters(folder):
    for name in ("whole", "late", "no_stacks", "inference", "leak", "odd_sizes"):
        truth, gpu = counters(folder, name), only_gpu(folder / f"{name}.pickle", "--at", "end", "--segments")
        assert (gpu["max_allocated"], gpu["max_reserved"]) == (truth["max_allocated"], truth["max_reserved"])
        assert gpu["moment"]["allocated"] == truth["allocated"]
        assert sum(segment["bytes"] for segment in gpu["moment"]["segments"]) == truth["reserved"]
    assert (
        only_gpu(folder / "wrapped.pickle")["max_allocated"] == counters(folder, "wrapped")["max_allocated"]
    )


def test_peaks_and_segments_are_pytorchs(dumps):
    assert_matches_counters(dumps)


@pytest.mark.parametrize(
    "settings",
    [
        "expandable_segments:True",
        pytest.param("roundup_power2_divisions:4", marks=THOROUGH),
        pytest.param("max_split_size_mb:21", marks=THOROUGH),
    ],
)
def test_the_allocators_settings_are_followed(tmp_path, settings):
    assert_matches_counters(dump_all(tmp_path, PYTORCH_CUDA_ALLOC_CONF=settings))


@THOROUGH
def test_the_newest_release_with_native_stacks(tmp_path):
    assert_matches_counters(dump_all(tmp_path, NEWEST_PYTHON, "native"))
    assert only_gpu(tmp_path / "whole.pickle")["steps"] == 4


def test_roles_and_steps_come_from_stacks(dumps):
    path, weights = dumps / "whole.pickle", counters(dumps, "whole")["weights"]
    gpu, roles = only_gpu(path), roles_at(path, "3:backward")
    assert (gpu["steps"], gpu["snapshot"], unseen(gpu)) == (4, {"history": "whole"}, {"snapshot"})
    expected = {"weights_trainable": weights, "gradients": weights, "optimizer_state": 2 * weights}
    assert {role: roles[role] for role in expected} == pytest.approx(expected, rel=0.03)
    assert [each["name"] for each in gpu["ranges"]] == ["my pass"]
    assert "growth" not in kinds(path)


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol(dumps, protocol):
    gpu = only_gpu(dumps / f"protocol{protocol}.pickle")
    assert (gpu["max_allocated"], gpu["steps"]) == (counters(dumps, "whole")["max_allocated"], 4)


@pytest.mark.parametrize("name", ["no_history", "state", "segments"])
def test_without_history_it_claims_no_peak(dumps, name):
    path, truth = dumps / f"{name}.pickle", counters(dumps, "state" if name == "state" else "no_history")
    gpu = only_gpu(path)
    assert gpu["moment"]["allocated"] == truth["allocated"]
    assert "snapshot_no_history" in unseen(gpu)
    assert memtrace("report", path).stdout.startswith("At the snapshot: ")
    assert "no history" in memtrace("check", path, "--max-peak", "1TiB", status=2).stderr


def test_a_late_history_says_so(dumps):
    for name in ("late", "wrapped"):
        assert "snapshot_partial_history" in unseen(only_gpu(dumps / f"{name}.pickle"))
        assert kinds(dumps / f"{name}.pickle") == []


def test_no_role_is_guessed_without_stacks(dumps):
    assert not {"activations", "temporaries", "gradients"} & set(roles_at(dumps / "no_stacks.pickle", "peak"))


def test_a_leak_and_an_oom_have_their_lines(dumps):
    (growth,), (oom,) = (report(dumps / f"{name}.pickle")["findings"] for name in ("leak", "oom"))
    assert (growth["kind"], growth["site"]["line"]) == ("growth", line_of(SCRIPT, "# the leak"))
    assert (oom["kind"], oom["site"]["line"]) == ("oom", line_of(SCRIPT, "# the failure"))
    assert roles_at(dumps / "leak.pickle", "peak")["inputs"] == pytest.approx(3000 * 1900 * 4, rel=0.03)


def test_the_page_shows_the_peak_and_the_limits(dumps, open_page):
    page = open_page("report", dumps / "whole.pickle")
    assert page[f"[data-bytes='{counters(dumps, 'whole')['max_allocated']}']"].count() > 0
    assert "A snapshot cannot show holders" in page["body"].inner_text()
    assert page["#segments .segment"].count() > 0


def test_the_layout_of_pytorch_2_1(tmp_path):
    path = saved(tmp_path, snapshot_of(training(3)), "named anyhow")
    gpu = only_gpu(path)
    assert (gpu["steps"], gpu["step_source"], gpu["ran"]["optimizer"]) == (3, "optimizer", "AdamW")
    assert gpu["max_allocated"] == (20 + 30 + 40 + 100 + 20) * MIB + 512
    assert "snapshot_no_times" in unseen(gpu)
    sizes = {"weights_trainable": 20, "weights_frozen": 30, "optimizer_state": 40, "activations": 100}
    assert {role: roles_at(path, "peak")[role] // MIB for role in sizes} == sizes
    assert roles_at(path, "2:backward")["gradients"] == 20 * MIB


def test_a_history_may_wrap_at_any_entry(tmp_path):
    snapshot = snapshot_of(training(3))
    history = snapshot["device_traces"][0]
    for start in range(28, 52):
        path = saved(tmp_path, snapshot | {"device_traces": [history[start:]]})
        gpu = only_gpu(path)
        assert gpu["max_allocated"] == 210 * MIB + 512, start
        assert "snapshot_missing_entries" not in unseen(gpu)


def test_a_block_counts_with_what_was_not_split_off(tmp_path):
    device = Device()
    device.free(device.allocate(11 * MIB + 1, FORWARD, block_size=12 * MIB), FORWARD)
    assert only_gpu(saved(tmp_path, snapshot_of(device)))["max_allocated"] == 12 * MIB


def test_a_pool_is_known_though_the_history_omits_it(tmp_path):
    device = Device()
    device.live[device.allocate(MIB, FORWARD)]["segment_pool_id"] = (1, 0)
    (segment,) = only_gpu(saved(tmp_path, snapshot_of(device)), "--segments")["moment"]["segments"]
    assert (segment["pool"], segment["graph"]) == ("(1, 0)", True)


def test_what_follows_an_evaluation_is_no_activation(tmp_path):
    device = Device()
    device.free(device.allocate(MIB, FORWARD), at_line(20))
    device.allocate(50 * MIB, at_line(30))
    device.run_out(90 * MIB, 0, at_line(31))
    assert roles_at(saved(tmp_path, snapshot_of(device)), "oom") == {"other": 50 * MIB}


def test_each_device_has_its_own_peak(tmp_path):
    path = saved(tmp_path, snapshot_of(training(2), training(2, activations=200 * MIB, index=2)))
    peaks = {gpu["device"]: gpu["max_allocated"] // MIB for gpu in report(path)["gpus"]}
    assert peaks == {0: 210, 2: 310}


def test_diff(tmp_path):
    first = saved(tmp_path, snapshot_of(training(2)), "a")
    second = saved(tmp_path, snapshot_of(training(2, activations=160 * MIB)), "b")
    assert diff(first, second)["change"] == 60 * MIB
    assert "clean exit" not in memtrace("diff", first, second).stdout


def test_findings_that_stacks_support(tmp_path):
    assert kinds(saved(tmp_path, snapshot_of(training(3, activations=8000 * MIB)))) == ["no_recompute"]
    assert kinds(saved(tmp_path, snapshot_of(training(3, scratch=8000 * MIB)))) == ["optimizer_temporaries"]


def test_skipped_frees_are_noticed(tmp_path):
    snapshot = snapshot_of(training(2))
    snapshot["device_traces"][0] = [
        e for e in snapshot["device_traces"][0] if not e["action"].startswith("free")
    ]
    assert "snapshot_missing_entries" in unseen(only_gpu(saved(tmp_path, snapshot)))


@pytest.mark.parametrize("protocol", [0, 4])
def test_text_stays_text(tmp_path, protocol):
    device, name = Device(), "/work/模型 é\\\n\x1b[2J😀.py"
    device.allocate(MIB, at_line(1, frame(name, "f", 3)))
    path = saved(tmp_path, snapshot_of(device), protocol=protocol)
    assert json.dumps(name) in json.dumps(report(path))
    assert "\x1b" not in memtrace("report", path).stdout


def refusal(path):
    result = memtrace("report", path, status=2)
    assert result.stdout == ""
    return result.stderr


@pytest.mark.parametrize("protocol", [1, 2, 4])
def test_nothing_is_run(tmp_path, protocol):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = saved(tmp_path, snapshot_of(training(1)) | {"extra": Maker()}, protocol=protocol)
    assert "None of it was run" in refusal(path)
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_is_named_as_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    assert "checkpoint from torch.save" in refusal(tmp_path / "model.pt")


def test_a_folder_of_snapshots_is_explained(tmp_path):
    assert str(saved(tmp_path, snapshot_of(training(1)))) in refusal(tmp_path)


def with_cycle():
    snapshot = {"segments": []}
    snapshot["self"] = snapshot
    return snapshot


WHOLE = pickle.dumps(snapshot_of(training(1)))
SEGMENT = snapshot_of(training(1))["segments"][0]
BAD = {
    "cut": (WHOLE[:-100], "cut short"),
    "garbled": (WHOLE[:11] + b"\xff" + WHOLE[12:], "damaged"),
    "foreign": ({"loss": [0.5, 0.4]}, "not a PyTorch memory snapshot"),
    "other segments": ({"segments": [{"text": "hello"}]}, "not a PyTorch memory snapshot"),
    "cycle": (with_cycle(), "not a PyTorch memory snapshot"),
    "empty": ({"segments": [], "device_traces": [[]]}, "no GPU memory"),
    "marks": (b"\x80\x04" + b"(" * 100 + b".", "nested more than 64"),
    "lists": (b"\x80\x04" + b"]" * 100 + b"a" * 99 + b".", "nested more than 64"),
    "open lists": (b"\x80\x04" + b"]" * 10**6 + b".", "nested more than 64"),
    "huge text": (b"\x80\x04\x8d" + b"\xff" * 8 + b"x" * 5000 + b".", "cut short"),
    "far memo": (b"\x80\x02}r\xff\xff\xff\xff.", "damaged"),
    "negative size": ({"segments": [SEGMENT | {"total_size": -1}]}, "'total_size'"),
    "overlap": ({"segments": [SEGMENT] * 2}, "overlap"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_refused(tmp_path, name):
    value, words = BAD[name]
    assert words in refusal(saved(tmp_path, value))
