"""A job with no CUDA at all, whose numbers are therefore real."""

import json

import pytest
from harness import HUGGING_FACE, ONE_PYTHON, PROGRAMS, diff, memtrace, record, run_job

SCRIPT = PROGRAMS / "trainer_cpu.py"
SETTINGS = {"vgpu": [], "imports": HUGGING_FACE, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": 1}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return {
        mode: record(tmp_path_factory.mktemp(mode), ONE_PYTHON, SCRIPT, mode, **SETTINGS)
        for mode in ("full", "lora")
    }


@pytest.mark.parametrize("mode", ["full", "lora"])
def test_the_losses_are_untouched_and_the_peak_is_the_profilers(mode, runs, tmp_path):
    alone = run_job(tmp_path, ONE_PYTHON, SCRIPT, mode, "profiled", **SETTINGS).truth
    assert len(set(alone["losses"])) == 3
    assert runs[mode].truth["losses"] == alone["losses"]

    result = runs[mode].report()
    (cpu,) = result["cpus"]
    assert (result["gpus"], result["virtual"], cpu["steps"]) == ([], False, 3)
    assert cpu["max_allocated"] == pytest.approx(alone["peak"], rel=0.02)
    assert cpu["parameters"] == {kind: alone[kind] for kind in ("trainable", "frozen")}
    roles = cpu["moment"]["roles"]
    assert roles["optimizer_state"] == pytest.approx(8 * alone["trainable"], rel=0.01)
    unused_masks = 6 * 1024 * 1024 * 4  # They are in the mapped file, and no module takes them.
    assert roles["other"] - unused_masks < 0.01 * cpu["max_allocated"]


def test_the_diff_names_what_lora_saved(runs, open_page):
    full, lora = runs["full"], runs["lora"]
    change = diff(full.run, lora.run)
    saved = full.truth["trainable"] - lora.truth["trainable"]
    assert change["roles"]["optimizer_state"] == pytest.approx(-8 * saved, rel=0.01)
    assert "trains" in " ".join(change["explanation"])
    assert "CPU" in open_page("diff", full.run, lora.run)["body"].inner_text()


def test_the_page_and_the_exports(runs, open_page):
    run = runs["lora"]
    (cpu,) = run.report()["cpus"]
    assert "on the CPU" in run.text()
    assert "Host RAM peak" in open_page("report", run.run)["#host"].inner_text()
    folded = memtrace("export", run.run, "--format", "folded", "-o", "-").stdout
    assert sum(int(line.rsplit(" ", 1)[1]) for line in folded.splitlines()) == cpu["max_allocated"]
    events = json.loads(memtrace("export", run.run, "--format", "perfetto", "-o", "-").stdout)["traceEvents"]
    totals = [sum(event["args"].values()) for event in events if event["name"] == "allocated"]
    assert max(totals) == cpu["max_allocated"]
