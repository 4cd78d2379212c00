"""Runs that a page cannot hold whole."""

import pytest
from browser import assert_shows, summed
from harness import MIB, ONE_PYTHON, PROGRAMS, record

STEPS, SPIKE = 10_000, 7777


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return record(
        tmp_path_factory.mktemp("long"), ONE_PYTHON, PROGRAMS / "long_run.py", STEPS, SPIKE, "varied"
    )


def test_the_page_says_what_it_holds_and_holds_it(run, open_page):
    page = open_page("report", run.run)
    assert page.size("h1") == max(run.truth["peaks"])
    coverage = page[".coverage"].inner_text()
    assert all(
        part in coverage for part in ("steps 0 to 3", f"step {SPIKE}", f"step {STEPS}", "single moments")
    )
    for name in ("2:forward", f"{SPIKE}:forward"):
        page["select"].select_option(name)
        page["[type=search]"].fill("activations")
        moment = run.at(name)
        assert page.size("#selection") == moment["roles"]["activations"]
        assert page.size("#flamegraph h2") == moment["allocated"]


def test_a_spike_of_one_allocation_is_drawn(run, open_page):
    page = open_page("report", run.run, "--at", "2:forward")
    heights = page.painted_heights("temporaries")
    highest = heights.index(max(heights))
    assert highest / len(heights) == pytest.approx(SPIKE / STEPS, abs=0.002)
    assert max(heights) > 1.3 * max(heights[: highest - 1] + heights[highest + 2 :])
    page.tab.mouse.click(*page.on_timeline(highest / len(heights)))
    assert page.size("#flamegraph h2") == max(run.truth["peaks"])
    _, whole = page.view()
    page.press("Show the chosen moment's step")
    assert page.view() == pytest.approx((whole * (SPIKE - 1) / STEPS, whole * SPIKE / STEPS), rel=1e-4)
    assert page.view()[1] - page.view()[0] == pytest.approx(whole / STEPS, rel=0.1)


def test_every_steps_peak_is_kept(run, open_page):
    """The page's own data, summed here, against max_memory_allocated() in each step."""
    peaks = open_page("report", run.run).tab.evaluate(
        """() => {
            const data = JSON.parse(document.getElementById("data").textContent);
            const { columns, points } = data.runs[0].gpus[0].history;
            const unpack = text => {
                const pairs = JSON.parse(`[${text}]`);
                const changes = new Array(points).fill(0);
                for (let i = 0, at = 0; i < pairs.length; i += 2) changes[at += pairs[i]] = pairs[i + 1];
                let value = 0;
                return changes.map(change => value += change);
            };
            const [peaks, roles] = [[], data.roles.map(role => unpack(columns[role.name]))];
            unpack(columns.step).forEach((step, point) => {
                peaks[step] = Math.max(peaks[step] ?? 0, roles.reduce((sum, role) => sum + role[point], 0));
            });
            return peaks;
        }"""
    )
    assert peaks[1:] == run.truth["peaks"]


def test_a_click_between_full_moments_goes_to_one_nearby(run, open_page):
    page = open_page("report", run.run)
    page.tab.mouse.click(*page.on_timeline(0.3))
    step = int(page["#flamegraph h2"].inner_text().partition("step ")[2].partition(",")[0])
    assert step == pytest.approx(0.3 * STEPS, abs=0.01 * STEPS)
    assert page.size("#flamegraph h2") == run.truth["peaks"][step - 1] == page.frames(1)["all tensors"]


def test_a_diff_of_two_fits_too(run, open_page):
    page = open_page("diff", run.run, run.run)
    assert page.size("#waterfall") == max(run.truth["peaks"])


def test_too_many_sites_are_joined_and_no_byte_is_lost(open_page, tmp_path):
    run = record(tmp_path, ONE_PYTHON, PROGRAMS / "many_sites.py")
    page = open_page("report", run.run)
    assert "various shapes" in page[".coverage"].inner_text()
    rows = page.table("Tensors")
    assert summed((row["Role"], row["Size"]) for row in rows) == summed(run.at("peak")["roles"].items())
    assert sum(int(row["Count"].replace(",", "")) for row in rows) == run.truth["allocations"]
    assert (64 * MIB, f"[{64 * MIB}]") in [(row["Size"], row["Shape"]) for row in rows]


def test_steps_that_were_not_walked_have_their_modules(open_page, tmp_path):
    run = record(tmp_path, ONE_PYTHON, PROGRAMS / "loops.py", "long_run")
    page = open_page("report", run.run)
    page["select"].select_option("50:backward")
    assert_shows(page, run.at("50:backward"))
    page.press("Module")
    page.tick("Join numbered layers", False)
    page["[type=search]"].fill("gradients")
    assert {row["Module"]: row["Size"] for row in page.table("Modules")} == {
        f"layers.{n}.linear": 4 * MIB for n in range(4)
    }


def test_weights_that_are_frozen_on_the_way_change_role_there(open_page, tmp_path):
    run = record(tmp_path, ONE_PYTHON, PROGRAMS / "loops.py", "freezing")
    page = open_page("report", run.run)
    for name, frozen in (("1:backward", 0), ("3:backward", 8 * MIB)):
        page["select"].select_option(name)
        terms = page.terms("#chosen")
        assert (terms.get("weights_frozen", 0), terms["weights_trainable"]) == (frozen, 16 * MIB - frozen)
        assert_shows(page, run.at(name))
