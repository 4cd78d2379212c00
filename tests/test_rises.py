"""Which rises in memory are an alarm, and at what rate."""

import pytest
from harness import ONE_PYTHON, PROGRAMS, memtrace, record_once


def run(job):
    return record_once(ONE_PYTHON, PROGRAMS / "rises.py", job)


@pytest.mark.parametrize(
    "job",
    [
        "replay_buffer",
        "replay_buffer_on_host",
        "kept_at_first",
        "pool_replaced_at_random",
        "unfrozen_in_turn",
        "grown_in_stages",
    ],
)
def test_growth_that_stops_is_no_alarm(job):
    assert not any(finding["alarm"] for finding in run(job).findings())


@pytest.mark.parametrize(("job", "tensors_a_step"), [("kept_by_many_callers", 2), ("kept_now_and_then", 0.6)])
def test_uneven_growth_has_its_mean_rate(job, tensors_a_step):
    (finding,) = run(job).findings("growth")
    assert finding["alarm"] and finding["bytes"] == pytest.approx(tensors_a_step * (16 << 20), rel=0.01)
    assert finding["holder"]["path"] == "kept[*]"


@pytest.mark.parametrize(
    ("job", "kind"), [("huge_replay_buffer", "growth"), ("huge_replay_buffer_on_host", "host_growth")]
)
def test_a_deque_that_would_not_fit_once_full_is_an_alarm(job, kind):
    (finding,) = run(job).findings(kind)
    assert finding["alarm"] and finding["bytes"] == pytest.approx(256 * 2048 * 4, rel=0.05)


@pytest.mark.parametrize("job", ["leak_beside_a_deque", "huge_deque_beside_a_deque"])
@pytest.mark.parametrize(("place", "kind"), [("", "growth"), ("_on_host", "host_growth")])
def test_a_deque_that_is_filling_hides_no_leak(job, place, kind):
    (finding,) = run(job + place).findings(kind)
    assert finding["alarm"] and finding["bytes"] == pytest.approx(128 * 2048 * 4, rel=0.05)
    assert finding["holder"]["path"] == "log[*]"


def test_a_rise_with_no_known_cause_cannot_pass_for_no_growth():
    said = memtrace("check", run("ever_larger_scratch").run, "--no-growth", status=2)
    assert "no cause was found" in " ".join((said.stdout + said.stderr).split())
