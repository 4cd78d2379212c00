"""Jobs that use PyTorch from several threads are not harmed, and keep their roles."""

import pytest
from harness import ONE_PYTHON, PROGRAMS, on_vgpu, record, report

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
    traces = sorted(run.run.glob("*.mtrace"))  # A pid may come round again, and then has a later time.
    for truth in run.truths:
        trace = next(trace for trace in traces if f"-{truth['pid']}-" in trace.name)
        traces.remove(trace)
        roles = report(trace)["gpus"][0]["moment"]["roles"]
        assert {role: roles[role] for role in ROLES} == {role: truth[role] for role in ROLES}, truth["case"]


def test_threads(python, tmp_path):
    check(python, tmp_path, CASES, 3)


@pytest.mark.thorough
@pytest.mark.parametrize("case", CASES, ids=str)
def test_threads_200_times(python, case, tmp_path):
    """100 on each of the two builds."""
    check(python, tmp_path, [case], 100)


def test_an_evaluation_thread_does_not_cut_the_update_short(tmp_path):
    """The optimizer's hook has the other thread call a module in the middle of each update."""
    source = """
import concurrent.futures, torch
model, other = torch.nn.Linear(2048, 2048).cuda(), torch.nn.Linear(8, 8).cuda()
optimizer, pool = torch.optim.Adam(model.parameters()), concurrent.futures.ThreadPoolExecutor(1)
evaluate = torch.no_grad()(lambda: other(torch.ones(8, device="cuda")).numel())
optimizer.register_step_pre_hook(lambda *_: pool.submit(evaluate).result() and None)
for _ in range(4):
    optimizer.zero_grad()
    model(torch.ones(2048, device="cuda")).sum().backward()
    optimizer.step()
"""
    gpu = record(tmp_path, ONE_PYTHON, "-c", source).gpu()
    assert (gpu["steps"], gpu["moment"]["phase"]) == (4, "optimizer")


def test_data_parallels_copies_are_communication(tmp_path):
    source = """
import torch
model = torch.nn.DataParallel(torch.nn.Linear(2048, 2048, bias=False).cuda())
for _ in range(3):
    model(torch.ones(2, 2048, device="cuda")).sum().backward()
"""
    run = record(tmp_path, ONE_PYTHON, "-c", source, vgpu=on_vgpu("h100", "--gpus", 2))
    assert run.report()["gpus"][1]["moment"]["roles"]["communication"] == 4 * 2048 * 2048
