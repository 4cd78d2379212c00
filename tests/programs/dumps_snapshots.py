"""Trains a little under PyTorch's own recording, and dumps it in several ways. Beside each NAME.pickle,
NAME.json has PyTorch's counters for the time that its history covers."""

import contextlib
import json
import pickle
import sys
from pathlib import Path

import torch
from torch import nn
from torch.cuda import memory

WIDTH, BATCH = 1900, 3000
kept = []


def dump(name: str) -> None:
    memory._dump_snapshot(f"{name}.pickle")
    figures = {
        "max_allocated": torch.cuda.max_memory_allocated(),
        "max_reserved": torch.cuda.max_memory_reserved(),
        "allocated": torch.cuda.memory_allocated(),
        "reserved": torch.cuda.memory_reserved(),
        "weights": sum(each.nbytes for each in model.parameters()),
    }
    Path(f"{name}.json").write_text(json.dumps(figures))


def train(steps: int, leaks: bool = False) -> None:
    for _ in range(steps):
        batch = torch.zeros(BATCH, WIDTH).cuda()
        with torch.profiler.record_function("my pass"):
            output = model(batch)  # the forward pass
        output.square().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        if leaks:
            kept.append(output.detach() * 2)  # the leak


def record(**settings: object) -> None:
    memory._record_memory_history(None)
    torch.cuda.reset_peak_memory_stats()
    memory._record_memory_history(**{"stacks": "python", **settings})  # type: ignore[arg-type]


record(stacks="all" if "native" in sys.argv else "python")
layers = [layer for _ in range(3) for layer in (nn.Linear(WIDTH, WIDTH), nn.GELU())]
model = nn.Sequential(*layers).cuda()
optimizer = torch.optim.Adam(model.parameters())
train(4)
dump("whole")
for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
    Path(f"protocol{protocol}.pickle").write_bytes(pickle.dumps(memory._snapshot(), protocol))
Path("segments.pickle").write_bytes(pickle.dumps(torch.cuda.memory_snapshot()))
memory._record_memory_history(None)
dump("no_history")

record()
train(3)
dump("late")
record(max_entries=333)
train(6)
dump("wrapped")
record(context=None)
train(2)
dump("no_stacks")
record(enabled="state")
train(2)
dump("state")

record()
with torch.no_grad():
    for _ in range(3):
        model(torch.zeros(BATCH, WIDTH).cuda())
dump("inference")

record()
train(8, leaks=True)
dump("leak")
kept.clear()

# Odd sizes leave remainders that the allocator does not split off.
model, optimizer, layers = nn.Identity(), None, []
record()
for number in range(300):
    kept.append(torch.empty(1 + number * 7919 * 613 % (12 << 20), dtype=torch.uint8, device="cuda"))
    if number % 3 == 2:
        del kept[number * 31 % len(kept)]
    if number % 100 == 50:
        del kept[::2]
        torch.cuda.empty_cache()
del kept[::3]
torch.cuda.empty_cache()
dump("odd_sizes")

with contextlib.suppress(torch.cuda.OutOfMemoryError):
    torch.empty(1 << 40, dtype=torch.uint8, device="cuda")  # the failure
dump("oom")
