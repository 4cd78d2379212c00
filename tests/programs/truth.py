"""PyTorch's own account of a run, written where the test harness looks for it."""

import json
import os

import torch


def size(tensors):
    local = (t.to_local() if hasattr(t, "to_local") else t for t in tensors)
    return sum(t.nbytes for t in local if t.is_cuda)


def holdings(model, optimizer):
    return {
        "weights_trainable": size(p for p in model.parameters() if p.requires_grad),
        "weights_frozen": size(p for p in model.parameters() if not p.requires_grad),
        "optimizer_state": size(
            t for s in optimizer.state.values() for t in s.values() if torch.is_tensor(t)
        ),
    }


def used_on_card():
    free, total = torch.cuda.mem_get_info()
    return total - free


def write(**facts):
    facts.update(
        rank=int(os.environ.get("RANK", "0")),
        allocations=torch.cuda.memory_stats()["allocation.all.allocated"],
        max_allocated=torch.cuda.max_memory_allocated(),
        max_reserved=torch.cuda.max_memory_reserved(),
    )
    with open(os.environ["TRUTH"], "a") as out:
        out.write(json.dumps(facts) + "\n")
