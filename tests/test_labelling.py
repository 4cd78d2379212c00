"""Labelling runs none of the job's code, and its cost does not follow the job's heap."""

import pytest
from harness import MIB, ONE_PYTHON, PROGRAMS, record, run_job

OBJECTS = 3_000_000
EMPTY_LIST = 56


def test_none_of_the_jobs_code_runs(python, tmp_path):
    run = record(tmp_path, python, PROGRAMS / "overriding.py")
    assert run.result.stdout == "{}\n"
    roles = run.at("3:optimizer")["roles"]
    assert roles["weights_trainable"] == roles["gradients"] == run.truth["weights_trainable"] == MIB
    assert (roles["optimizer_state"], roles["buffers"]) == (2 * MIB, 4 * 1024)


def test_what_a_walk_calls_keeps_the_gil(python, tmp_path):
    """With so long an interval, the other thread runs only if a call lets go. The last is one that does."""
    source = """
import sys, threading, time, torch
weight = torch.nn.Parameter(torch.ones(4, device="cuda"))
weight.grad = torch.ones(4, device="cuda")
getters = "is_cuda is_cpu layout shape dtype requires_grad is_leaf grad".split()
methods = "data_ptr const_data_ptr storage_offset element_size get_device neg".split()
def count():
    global turns
    while True:
        turns += 1
        time.sleep(0)
turns = 0
sys.setswitchinterval(100)
threading.Thread(target=count, daemon=True).start()
for name in getters + [method for method in methods if hasattr(weight, method)]:
    before, deadline = turns, time.monotonic() + (60 if name == "neg" else 0.05)
    while turns == before and time.monotonic() < deadline:
        getattr(weight, name)() if name in methods else getattr(weight, name)
    print(name if turns != before else "", end="")
"""
    assert run_job(tmp_path, python, "-c", source).result.stdout == "neg"


@pytest.mark.parametrize("where", ["before", "after", "frozen", "uncollected"])
def test_a_large_heap_is_neither_copied_nor_hides_a_model(where, tmp_path):
    run = record(tmp_path, ONE_PYTHON, PROGRAMS / "large_heap.py", where, OBJECTS)
    assert run.truth["private"] < OBJECTS * EMPTY_LIST / 2
    assert run.at("end")["roles"]["weights_frozen"] == run.truth["weights_frozen"]


def test_the_collector_stays_as_another_thread_sets_it(tmp_path):
    source = """
import gc, sys, threading, torch
def toggle():
    while is_training:
        for change, wanted in (gc.disable, False), (gc.enable, True):
            change()
            seen.update(gc.isenabled() == wanted for _ in range(100))
sys.setswitchinterval(1e-5)
is_training, seen, thread = True, set(), threading.Thread(target=toggle)
thread.start()
for _ in range(16):
    torch.nn.Linear(8, 8).cuda()(torch.ones(8).cuda()).sum().backward()
is_training = False
thread.join()
print(seen)
"""
    assert record(tmp_path, ONE_PYTHON, "-c", source).result.stdout == "{True}\n"


def test_modules_past_the_budget_for_walks_keep_their_roles_and_names(tmp_path):
    source = """
import torch, truth
with torch.device("cuda"):
    model = torch.nn.ModuleList(torch.nn.Linear(16, 8, bias=False) for _ in range(30000))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
for _ in range(8):
    optimizer.zero_grad()
    model[-1](torch.ones(16, device="cuda")).sum().backward()
    optimizer.step()
"""
    moment = record(tmp_path, ONE_PYTHON, "-c", source).at("7:optimizer")
    assert [moment["roles"][role] for role in ("weights_trainable", "gradients", "optimizer_state")] == [
        30000 * 512,
        512,
        512,
    ]
    assert moment["modules"][0]["name"] == "29999"


def test_scripted_sparse_and_circular_models(tmp_path):
    source = """
import torch, warnings
from torch import nn
warnings.simplefilter("ignore")
scripted = torch.jit.script(nn.Sequential(nn.Linear(256, 256, bias=False)).cuda().requires_grad_(False))
model = nn.Sequential(nn.Linear(512, 512, bias=False)).cuda()
indices, values = torch.zeros(1, 1024, dtype=torch.long).cuda(), torch.ones(1024).cuda()
model.register_buffer("graph", torch.sparse_coo_tensor(indices, values, (4,), check_invariants=False))
model[0].parent = model
model[0](torch.ones(512).cuda()).sum().backward()
"""
    roles = record(tmp_path, ONE_PYTHON, "-c", source).at("end")["roles"]
    assert (roles["weights_frozen"], roles["weights_trainable"]) == (4 * 256 * 256, 4 * 512 * 512)
    assert roles["buffers"] == 1024 * (8 + 4)
