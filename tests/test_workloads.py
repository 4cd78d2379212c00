"""Unmodified scripts on the virtual GPU take the path that a real one would give them."""

import json

import pytest
from harness import FRAMEWORKS, PROGRAMS, line_of, on_vgpu, record, run_job

WORKLOADS = PROGRAMS / "workloads.py"
pytestmark = pytest.mark.usual_release(13)
thorough = pytest.mark.thorough


def facts_in(result):
    return [json.loads(line[6:]) for line in result.stdout.splitlines() if line.startswith("facts ")]


def run_workload(folder, python, *words):
    run = record(folder, python, WORKLOADS, *words, vgpu=on_vgpu(values=True), PYTHONPATH=FRAMEWORKS)
    (facts,) = facts_in(run.result)
    return run, facts


@pytest.mark.parametrize(
    "workload",
    [
        "convolutions",
        "graphed",
        *(
            pytest.param(name, marks=thorough)
            for name in (
                "accelerate",
                "lightning",
                "qlora",
                "experts eager",
                "experts grouped_mm",
                "diffusion unet",
                "diffusion dit",
                "diffusion vae",
                "compiled default",
                "compiled reduce-overhead",
            )
        ),
    ],
)
def test_it_trains(workload, python, tmp_path):
    run, facts = run_workload(tmp_path, python, *workload.split())
    gpu = run.gpu()
    assert facts["updates"] == gpu["steps"] == 3
    assert gpu["parameters"]["trainable"] == facts["parameters"]
    assert facts.get("graphs", 1) == 1


def test_small_tensors_are_what_the_cpu_makes_them(python, tmp_path):
    run, facts = run_workload(tmp_path, python, "small_values")
    on_cpu = run_job(tmp_path / "cpu", python, WORKLOADS, "small_values", vgpu=[], CUDA_VISIBLE_DEVICES="")
    assert [facts] == facts_in(on_cpu.result)
    assert run.gpu()["guessed_values"] == []


def test_large_ones_are_guessed_and_their_readers_listed(python, tmp_path):
    run, facts = run_workload(tmp_path, python, "large_values")
    assert facts == {"loss": 1.0, "positive": 1024 * 1024, "known": 6, "stale": 0}
    lines = [site["line"] for site in run.gpu()["guessed_values"]]
    assert {line_of(WORKLOADS, "reads a guess"), line_of(WORKLOADS, "sized by a guess")} <= set(lines)
    assert line_of(WORKLOADS, "known = ") not in lines


@pytest.mark.parametrize("padding", ["padded", pytest.param("whole", marks=thorough)])
def test_only_a_padded_batch_gets_a_mask(padding, python, tmp_path):
    _, facts = run_workload(tmp_path, python, "trainer", padding)
    assert facts == {"masked": [padding == "padded"], "updates": 3}


@thorough
def test_a_scaler_skips_no_step(python, tmp_path):
    run, facts = run_workload(tmp_path, python, "scaler")
    assert (facts, run.gpu()["steps"]) == ({"updates": 20, "scale": 65536}, 20)


@thorough
def test_generate_gives_the_tokens_asked_for(python, tmp_path):
    assert run_workload(tmp_path, python, "generate")[1] == {"greedy": 64, "sampled": 64, "beams": 64}


def test_ranks_exchange_objects_and_counts(python, tmp_path):
    result = record(
        tmp_path, python, WORKLOADS, "exchange", ranks=2, vgpu=on_vgpu("a10", "--gpus", 2, values=True)
    ).result
    assert facts_in(result) == [{"lengths": [50, 100], "sent": ["from the root"], "tokens": 21}] * 2
