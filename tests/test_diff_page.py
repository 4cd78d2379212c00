"""The page of the LoRA diff, against --json."""

import pytest
from browser import summed, terms_of
from harness import NEWEST_PYTHON, ONE_PYTHON, PROGRAMS, ROOT, diff, line_of, on_vgpu, record, record_lora

EXAMPLE = ROOT / "examples/lora.py"


@pytest.fixture(scope="module")
def runs():
    return [record_lora(NEWEST_PYTHON, mode, vgpu=on_vgpu()) for mode in ("full", "lora")]


@pytest.fixture(scope="module")
def changes(runs):
    return diff(runs[0].run, runs[1].run)


@pytest.fixture
def page(runs, open_page):
    return open_page("diff", runs[0].run, runs[1].run)


def test_the_waterfall_leads_from_one_peak_to_the_other(runs, changes, page):
    assert [page["h1"].inner_text(), *page["#findings li"].all_inner_texts()] == changes["explanation"]
    assert "prediction" in page["#prediction"].inner_text()
    steps = page.terms("#waterfall")
    assert steps == summed(changes["roles"].items())
    peaks = [page.size(f"#waterfall .total:{end}-child") for end in ("first", "last")]
    assert peaks == [run.truth["max_allocated"] for run in runs]

    track, level = page["#waterfall .fall"].first.bounding_box(), peaks[0]
    scale = track["width"] / max(peaks)
    for role, change in steps.items():
        bar = page[f"#waterfall [data-term={role}] .step"].bounding_box()
        assert bar["x"] - track["x"] == pytest.approx(min(level, level + change) * scale, abs=1)
        assert bar["width"] == pytest.approx(abs(change) * scale, abs=2)
        level += change
    assert page["#waterfall"].bounding_box()["y"] + page["#waterfall"].bounding_box()["height"] < 720


def test_the_differential_flamegraph_and_tables(changes, page):
    assert page.frames(1) == {"all tensors": changes["change"]}
    step = line_of(EXAMPLE, "optimizer.step()")
    assert page.frames(3)[f"main, lora.py:{step}"] == changes["roles"]["optimizer_state"]
    assert sorted(row["Change"] for row in page.table("Sites")) == sorted(
        row["bytes"] for row in changes["sites"]
    )

    page.press("Role")
    assert page.frames(2)["activations"] == changes["roles"]["activations"]
    tints = {
        page.frame(role).evaluate("frame => frame.style.getPropertyValue('--tint')")
        for role in ("gradients", "activations")
    }
    assert sorted("--more" in tint for tint in tints) == [False, True]
    page["[type=search]"].fill("gradients")
    assert page.size("#selection") == changes["roles"]["gradients"]


def test_each_timeline_chooses_its_own_moment(runs, page):
    page["#first select"].select_option("2:forward")
    page["#second select"].select_option("1:optimizer")
    first, second = runs[0].at("2:forward"), runs[1].at("1:optimizer")
    assert [page.terms("#first"), page.terms("#second")] == [terms_of(first), terms_of(second)]
    assert page.size("#flamegraph h2") == second["allocated"] - first["allocated"]
    assert summed((row["Role"], row["Change"]) for row in page.table("Tensors")) == summed(
        (role, second["roles"][role] - size) for role, size in first["roles"].items()
    )


def test_identical_runs(runs, open_page):
    page = open_page("diff", runs[1].run, runs[1].run)
    assert "allocated identically" in page["#findings"].inner_text()
    assert page.frames() == {}
    page.tick("Unchanged bytes too")
    assert page[".frame"].count() > 10


def test_modules_match_across_a_wrapper(open_page, tmp_path):
    command = [ONE_PYTHON, PROGRAMS / "distributed.py"]
    first, second = (record(tmp_path / kind, *command, kind, ranks=1).run for kind in ("fsdp", "ddp"))
    page = open_page("diff", first, second)
    page.press("Module")
    page.tick("Join numbered layers", False)
    shown = {row["Module"]: row["Change"] for row in page.table("Modules")}
    assert shown == {row["name"]: row["bytes"] for row in diff(first, second)["modules"]}
    assert any(name.startswith("blocks.") for name in shown)
