"""A small training job beside something large. Prints its seconds of CPU, and the most RAM that was its own.

Usage: large_job.py objects|modules|worker
"""

from __future__ import annotations

import gc
import os
import resource
import sys
import time
from pathlib import Path

import torch
import torch._dynamo
from torch import nn

kind = sys.argv[1]
start = time.process_time()
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64)).cuda()
with torch.device("cuda"):
    others = nn.ModuleList(nn.Linear(4, 4, bias=False) for _ in range(100_000 if kind == "modules" else 0))
optimizer = torch.optim.SGD([*model.parameters(), *others.parameters()], 0.1)

gc.disable()
objects: list[list[int]] = [[] for _ in range({"objects": 10_000_000, "worker": 5_000_000}.get(kind, 0))]
gc.collect()
gc.enable()

end, kept_open = os.pipe()
if kind == "worker" and os.fork() == 0:
    os.close(kept_open)
    os.read(end, 1)
    os._exit(0)

batch = torch.ones(8, 64).cuda()
for _ in range(8 if kind == "modules" else 200):
    if kind != "modules":
        nn.Sequential(nn.Linear(64, 64)).cuda()(batch)
    model(batch).sum().backward()
    optimizer.step()
    optimizer.zero_grad()

kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
if kind == "worker":
    kibibytes = int(Path("/proc/self/smaps_rollup").read_text().split("Private_Dirty:")[1].split()[0])
print(time.process_time() - start, kibibytes << 10, flush=True)
os._exit(0)
