"""fit says yes only on evidence: it reaches late peaks, extends trends, or says that it cannot tell."""

import re

import pytest
from harness import FRAMEWORKS, MIB, ONE_PYTHON, PROGRAMS, fit, memtrace, report, report_text, torchrun

SCRIPT = PROGRAMS / "late.py"
GIB = 1 << 30
thorough = pytest.mark.thorough


def fit_late(folder, words, *options, status):
    command = ["--memory", "2GiB", *options, "--", ONE_PYTHON, SCRIPT, *words.split()]
    return fit(folder, "a10", *command, status=status, PYTHONPATH=FRAMEWORKS)


def text_of(folder, words, *options, status):
    command = [
        "--gpu",
        "a10",
        "--memory",
        "2GiB",
        "-o",
        "run",
        *options,
        "--",
        ONE_PYTHON,
        SCRIPT,
        *words.split(),
    ]
    result = memtrace("fit", *command, cwd=folder, status=status)
    return " ".join(result.stdout.split()), result.stderr


def test_cheap_steps_go_on_for_a_while_and_the_verdict_says_what_ran(tmp_path):
    verdict = fit_late(tmp_path, "level", status=0)
    covered = verdict["covered"]
    assert covered["steps"] > 3
    assert (covered["evaluation"], covered["save"], covered["finished"]) == (False, False, False)
    assert "No evaluation or save was seen" in covered["text"]


@pytest.mark.parametrize("job", ["second_optimizer", pytest.param("accumulation", marks=thorough)])
def test_it_waits_for_every_optimizer(job, tmp_path):
    assert fit_late(tmp_path, job, status=1)["needs"] > 4 * 8 * 64 * MIB


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ("second_optimizer", "Adam has not stepped for 134,217,728 weights"),
        ("unused_weights", "50,331,648 trainable weights have had no gradient"),
        ("leak", "rises by 16.0 MiB a step"),
    ],
)
def test_it_stops_where_it_is_told_and_says_that_it_cannot_tell(job, reason, tmp_path):
    verdict = fit_late(tmp_path, job, "--steps", 6, status=2)
    assert (verdict["fits"], verdict["covered"]["steps"], verdict["cards"]) == (None, 6, [])
    assert reason in verdict["failure"]


def test_a_leak_is_followed_until_it_runs_out(tmp_path):
    verdict = fit_late(tmp_path, "leak", status=1)
    assert verdict["at_least"] is True
    assert verdict["covered"]["steps"] > 100


@pytest.mark.parametrize("loop", ["plain_loop", "trainer", "lightning"])
def test_the_largest_batch_the_evaluation_and_the_save_all_run(loop, tmp_path):
    covered = fit_late(tmp_path, loop, status=0)["covered"]
    assert (covered["evaluation"], covered["save"]) == (True, True)
    assert "the largest batch" in covered["text"]
    assert covered["steps"] < 5000


@pytest.mark.parametrize(
    ("words", "least"),
    [
        ("plain_loop long workers", 3 * 40_000 * 4096 * 4),
        ("plain_loop heavy", 160_000 * 4096 * 4),
        pytest.param("trainer long", 3 * 40_000 * 4096 * 4, marks=thorough),
        pytest.param("trainer heavy", 160_000 * 4096 * 4, marks=thorough),
        pytest.param("lightning long", 3 * 40_000 * 4096 * 4, marks=thorough),
        pytest.param("lightning heavy", 160_000 * 4096 * 4, marks=thorough),
    ],
)
def test_a_late_peak_is_reached_early(words, least, tmp_path):
    verdict = fit_late(tmp_path, words, status=1)
    assert verdict["needs"] > least
    assert verdict["covered"]["steps"] < 5000


def test_a_script_that_counts_on_whole_loops_is_run_again_with_them(tmp_path):
    verdict = fit_late(tmp_path, "counted_batches", status=1)
    assert verdict["needs"] > 400 * 400 * 4096 * 4


def test_a_script_that_fails_late_gets_no_yes(tmp_path):
    steps = "for _ in range(9): m(m.weight).sum().backward()"
    source = f"import torch\nm = torch.nn.Linear(8, 8).cuda()\n{steps}\n1 / 0"
    verdict = fit(tmp_path, "a10", "--", ONE_PYTHON, "-c", source, status=2)
    assert "failed with status 1" in verdict["failure"]


@thorough
def test_ranks_cut_their_loops_together(tmp_path):
    command = torchrun(ONE_PYTHON, 2, SCRIPT, "trainer")
    covered = fit(tmp_path, "a10", "--gpus", 2, "--", *command, status=0)["covered"]
    assert (covered["evaluation"], covered["save"], covered["finished"]) == (True, True, True)


def test_a_leak_under_a_trainer_is_extended_to_its_last_step(tmp_path):
    verdict = fit_late(tmp_path, "trainer leaks", status=1)
    assert verdict["extended"] == pytest.approx(10_000 * MIB, rel=0.02)


def test_a_kv_cache_is_extended_to_the_last_token(tmp_path):
    verdict = fit_late(tmp_path, "generation 4000", status=1)
    one_tensor = 128 * 4004 * 1024 * 4  # Each of two layers has two, and one more is being copied.
    assert verdict["needs"] - verdict["estimated"] == pytest.approx(5 * one_tensor, rel=0.03)
    assert verdict["covered"]["steps"] < 1000


@pytest.mark.parametrize("tokens", [4000, 8192])
def test_every_token_reaches_its_experts_and_skewed_routing_is_tried(tokens, tmp_path):
    text, errors = text_of(tmp_path, f"experts {tokens}", "--memory", "8GiB", status=0)
    assert re.findall(r"routed (\d+)", errors) == [str(8 * tokens)] * 2
    even, skewed = (report(tmp_path / name)["gpus"][0]["max_allocated"] for name in ("run", "run/skewed"))
    assert skewed - even == pytest.approx((tokens / 2 - tokens / 32) * 16 * 4096 * 4, rel=0.02)
    assert "which is the best case" in text


def test_it_cannot_tell_if_only_even_routing_fits(tmp_path):
    verdict = fit_late(tmp_path, "experts 16384", status=2)
    assert verdict["needs"] < verdict["capacity"] < verdict["skewed_needs"]
    assert verdict["close"] is True


def test_a_call_that_is_not_supported_is_named_as_our_limit(tmp_path):
    failure = fit_late(tmp_path, "refused_call", status=2)["failure"]
    assert "curandCreateGenerator" in failure
    assert "memtrace's limit" in failure


def test_a_verdict_is_close_if_the_estimates_decide_it(allocate, tmp_path):
    near, far = (fit(tmp_path, "rtx4090", "--", allocate, size * GIB, status=0) for size in (23, 20))
    assert (near["close"], far["close"]) == (True, False)
    assert near["range"][0] < near["needs"] < near["capacity"] < near["range"][1]


def test_the_job_s_ram_counts_where_it_is_the_same_memory(allocate, tmp_path):
    assert fit(tmp_path, "NVIDIA GB10", "--", allocate, 118 * GIB, status=1)["estimated"] > 3 * GIB
    fit(tmp_path, "NVIDIA GB10", "--", allocate, 100 * GIB, status=0)


def test_the_report_of_a_job_that_does_not_fit_shows_the_real_card(open_page, tmp_path):
    verdict, errors = text_of(tmp_path, "second_optimizer", status=1)
    assert "Traceback" not in errors
    run = tmp_path / "run"
    assert report(run)["gpus"][0]["capacity"] == 2 * GIB
    where = re.search(r"It ran out in step 2\d, \w+", verdict)[0]
    shortfall = re.search(r"which is (\S+ \w+) too much", verdict)[1]
    for text in report_text(run), open_page("report", run)["[data-kind=shortfall]"].inner_text():
        assert where in text
        assert f"{shortfall} more than the card's 2.00 GiB" in text
