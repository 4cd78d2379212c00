"""The main job, against PyTorch's own counters and the example's own sums."""

import re

import pytest
from harness import ROOT, assert_totals_equal, diff, line_of, memtrace, record, record_lora, report

pytestmark = pytest.mark.usual_release(13)

EXAMPLE = ROOT / "examples/lora.py"
MODES = ["full", "lora", "lora-checkpointed"]
GIB = 1 << 30


@pytest.fixture(scope="module")
def runs(python):
    return {mode: record_lora(python, mode) for mode in MODES}


@pytest.mark.parametrize("mode", MODES)
def test_totals_and_roles(runs, mode):
    run, gpu = runs[mode], runs[mode].gpu()
    assert_totals_equal(gpu, run.truth)
    for role in ("weights_trainable", "weights_frozen", "optimizer_state"):
        assert gpu["moment"]["roles"][role] == pytest.approx(run.truth[role], rel=0.01)
    assert run.at("2:forward")["roles"]["activations"] == pytest.approx(run.truth["activations"], rel=0.02)
    assert gpu["moment"]["roles"]["other"] < 0.001 * gpu["max_allocated"]
    assert gpu["parameters"] == {
        "trainable": run.truth["weights_trainable"] // 2,
        "frozen": run.truth["weights_frozen"] // 2,
    }
    assert (gpu["steps"], gpu["step_source"], gpu["ended"]) == (3, "optimizer", "exit")
    assert gpu["recomputed"] == (mode != "lora")


def test_a_segment_whose_first_tensor_begins_a_phase_is_no_librarys(runs):
    assert runs["full"].at("0:setup")["libraries"] == []


def test_checkpointing_is_advised_and_saves_what_was_said(runs):
    finding = runs["lora"].findings()[0]
    advice = finding["advice"][0]
    assert (finding["kind"], advice["kind"]) == ("no_recompute", "checkpointing")
    assert advice["peak"] == pytest.approx(runs["lora-checkpointed"].truth["max_allocated"], rel=0.05)


def test_sites_modules_and_tensors(runs):
    moment = runs["lora"].at("2:forward")
    model = ROOT / "examples/transformer.py"
    site = moment["sites"][0]["site"]
    assert site["user"] == {"file": str(model), "line": line_of(model, "F.gelu"), "function": "forward"}
    assert site == site["user"] | {"user": site["user"]}

    # The layer's frozen weight and bias, and the output that GELU keeps.
    modules = {row["name"]: row["bytes"] for row in moment["modules"]}
    assert modules["blocks.7.up"] == pytest.approx(2 * 16384 * (4096 + 1 + 12800), rel=0.005)
    largest = moment["tensors"][0]
    assert (largest["role"], largest["dtype"], largest["count"]) == ("activations", "bfloat16", 22)
    assert largest["shape"][-2:] == [12800, 16384]


def test_the_text_keeps_its_sites_when_stacks_are_asked_for(runs):
    text = runs["lora"].text("--stacks")
    assert f"lora.py:{line_of(EXAMPLE, 'model(')}" in text
    assert "at::native" in text


def test_diff_adds_up_and_says_what_cancelled_what(runs):
    changes = diff(runs["full"].run, runs["lora"].run)
    expected = runs["lora"].truth["max_allocated"] - runs["full"].truth["max_allocated"]
    assert changes["change"] == expected == sum(changes["roles"].values())
    assert sum(row["bytes"] for row in changes["sites"]) == expected
    assert not changes["identical"]

    text = " ".join(changes["explanation"])
    freed = -(changes["roles"]["gradients"] + changes["roles"]["optimizer_state"]) / GIB
    taken = changes["roles"]["activations"] / GIB
    assert f"freed {freed:.2f} GiB of optimizer state and gradients, because it trains 138 M" in text
    assert f"activations took {taken:.2f} GiB back, because only the first run recomputed them" in text


def test_diff_follows_the_order_of_its_runs(runs):
    text = " ".join(diff(runs["lora"].run, runs["full"].run)["explanation"])
    assert re.search(r"rose .* freed .* of activations, because only the second run recomputed", text)
    assert "recomputed" not in " ".join(diff(runs["full"].run, runs["lora-checkpointed"].run)["explanation"])


def test_diff_says_when_runs_allocated_identically(runs, python, tmp_path):
    again = record(tmp_path, python, EXAMPLE, "lora", "--counters", "truth", fresh=True)
    changes = diff(runs["lora"].run, again.run)
    assert (changes["identical"], changes["change"], changes["sites"]) == (True, 0, [])
    assert "allocated identically" in memtrace("diff", runs["lora"].run, again.run).stdout


def test_texts_fit_one_screen_and_say_that_they_are_predictions(runs):
    assert report(runs["full"].run)["virtual"]
    for command in (["report", runs["full"].run], ["diff", runs["full"].run, runs["lora"].run]):
        text = memtrace(*command).stdout
        assert len(text.splitlines()) <= 40
        assert max(map(len, text.splitlines())) <= 100
        assert "prediction" in text
        assert "█" in text
        assert memtrace(*command, LC_ALL="C").stdout.isascii()


def test_the_job_ends_by_naming_its_peak_and_the_next_command(runs):
    run = runs["full"]
    last = run.result.stderr.splitlines()[-1]
    assert f"peak {run.truth['max_allocated'] / GIB:.2f} GiB" in last
    assert last.endswith(f"memtrace report {run.run}")
