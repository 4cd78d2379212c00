"""Jobs that use PyTorch from several threads are not harmed, and keep their roles."""

import pytest
from harness import PROGRAMS, on_vgpu, record, report

ROLES = ("weights_trainable", "gradients", "optimizer_state")

# The last step is one that a job with a single thread would not have labelled.
STEPS = 7

CASES = [
    ("own_models", 2),
    ("own_models", 8),
    ("shared_model", 4),
    ("evaluation", 1),
    ("dropping_gradients", 1),
    ("data_parallel", 2),
]


def check(python, folder, cases, trials):
    words = [f"{case}:{threads}" for case, threads in cases] * trials
    run = record(folder, python, PROGRAMS / "threaded.py", STEPS, *words, vgpu=on_vgpu("h100", "--gpus", 2))
    assert list(zip(words, run.result.stdout.split())) == [(word, "0") for word in words]
    assert (len(run.truths), run.warnings) == (len(words), [])
    for truth in run.truths:
        (trace,) = run.run.glob(f"*-{truth['pid']}-*.mtrace")
        roles = report(trace)["gpus"][0]["moment"]["roles"]
        assert {role: roles[role] for role in ROLES} == {role: truth[role] for role in ROLES}, truth["case"]


def test_threads(python, tmp_path):
    check(python, tmp_path, CASES, 3)


@pytest.mark.thorough
@pytest.mark.parametrize("case", CASES, ids=str)
def test_threads_200_times(python, case, tmp_path):
    check(python, tmp_path, [case], 200)
