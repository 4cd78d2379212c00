"""Each step's peak by role, against PyTorch's counters and TensorBoard's own reader."""

import csv
from pathlib import Path

import pytest
from harness import ONE_PYTHON, PROGRAMS, Recording, memtrace, on_vgpu, record, record_once

SCRIPT = PROGRAMS / "step_counters.py"
FIRST_COLUMNS = ["rank", "step", "max_allocated", "max_reserved"]
STEPS = 9


def rows_of(run: Path, *options: str) -> list[dict[str, int]]:
    text = memtrace("export", run, "--format", "csv", "-o", "-", *options).stdout
    return [{name: int(cell) for name, cell in row.items()} for row in csv.DictReader(text.splitlines())]


def roles_of(row: dict[str, int]) -> dict[str, int]:
    return {name: size for name, size in row.items() if name not in [*FIRST_COLUMNS, "device", "pid"]}


def peaks_of(row: dict[str, int]) -> list[int]:
    return [row["max_allocated"], row["max_reserved"]]


@pytest.fixture(scope="module")
def two_ranks() -> Recording:
    return record_once(ONE_PYTHON, SCRIPT, STEPS, "cuda", ranks=2)


def test_each_rank_and_step_has_pytorchs_counters(two_ranks: Recording) -> None:
    rows = rows_of(two_ranks.run)
    assert [[row["rank"], row["step"], *peaks_of(row)] for row in rows] == [
        [truth["rank"], step, *peaks]
        for truth in two_ranks.truths
        for step, (peaks,) in enumerate(truth["counters"], 1)
    ]
    assert rows_of(two_ranks.run, "--rank", "1") == rows[STEPS:]


def test_roles_are_those_at_each_peak(two_ranks: Recording) -> None:
    rows, weights = rows_of(two_ranks.run, "--rank", "0"), two_ranks.truths[0]["weights"]
    at_peak = two_ranks.at("peak", "--rank", "0")
    assert list(rows[0]) == FIRST_COLUMNS + list(at_peak["roles"])
    assert roles_of(rows[at_peak["step"] - 1]) == at_peak["roles"]
    for row in rows[1:]:
        assert sum(roles_of(row).values()) == row["max_allocated"]
        assert (row["weights_trainable"], row["optimizer_state"]) == (weights, 2 * weights)


def test_gpus_of_one_process_have_their_own_rows(tmp_path: Path) -> None:
    job = record(tmp_path, ONE_PYTHON, SCRIPT, 4, "cuda:0", "cuda:1", vgpu=on_vgpu("h100", "--gpus", "2"))
    assert [(row["device"], row["step"], peaks_of(row)) for row in rows_of(job.run)] == [
        (device, step, both[device])
        for device in (0, 1)
        for step, both in enumerate(job.truth["counters"], 1)
    ]


def test_a_job_with_no_gpu_gives_its_cpu_tensors(tmp_path: Path) -> None:
    job = record(tmp_path, ONE_PYTHON, SCRIPT, 3, "cpu", vgpu=[])
    rows = rows_of(job.run)
    assert [row["step"] for row in rows] == [1, 2, 3]
    assert rows[-1]["optimizer_state"] == pytest.approx(2 * job.truth["weights"], rel=0.01)


def test_a_job_with_no_steps_has_its_setup(tmp_path: Path) -> None:
    job = record(tmp_path, ONE_PYTHON, SCRIPT, 0, "cuda")
    assert [(row["step"], row["max_allocated"]) for row in rows_of(job.run)] == [(0, job.truth["weights"])]


@pytest.mark.thorough
@pytest.mark.parametrize("steps", [2500, 12000])
def test_summarised_steps_keep_their_peaks(tmp_path: Path, steps: int) -> None:
    job = record(tmp_path, ONE_PYTHON, SCRIPT, steps, "cuda", MEMTRACE_MAX_SIZE="1MiB")
    assert "abridged" in memtrace("export", job.run, "--format", "csv", "-o", "-").stderr
    peaks, previous = [only[0] for (only,) in job.truth["counters"]], 0
    for row in rows_of(job.run):
        assert row["max_allocated"] == max(peaks[previous : row["step"]]) == sum(roles_of(row).values())
        previous = row["step"]
    assert previous == steps


def test_tensorboard_reads_it_beside_the_users_logs(two_ranks: Recording, tmp_path: Path) -> None:
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logs = tmp_path / "new/logs"
    memtrace("export", two_ranks.run, "--format", "tensorboard", "-o", logs)
    (logs / "notes").write_text("mine")
    memtrace("export", two_ranks.run, "--format", "tensorboard", "-o", logs)
    assert (logs / "notes").read_text() == "mine"
    read = EventAccumulator(str(logs)).Reload()
    for truth in two_ranks.truths:
        group = f"memtrace_rank{truth['rank']}"
        for column, name in enumerate(["max_allocated", "max_reserved"]):
            assert [(point.step, point.value) for point in read.Scalars(f"{group}/{name}")] == [
                (step, peaks[column]) for step, (peaks,) in enumerate(truth["counters"], 1)
            ]
        assert read.Scalars(f"{group}/weights_trainable")[-1].value == truth["weights"]


def test_a_log_folder_is_never_a_file(two_ranks: Recording, tmp_path: Path) -> None:
    (tmp_path / "mine").write_text("mine")
    for path in ("mine", "-"):
        said = memtrace(
            "export", two_ranks.run, "--format", "tensorboard", "-o", path, cwd=tmp_path, status=2
        )
        assert "Name a log folder" in said.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
