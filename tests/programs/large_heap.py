"""Hides an uncalled model among many other objects, and says what RAM it does not share with a worker.

Usage: large_heap.py before|after|frozen|uncollected COUNT
"""

import gc
import os
import sys

import torch
import truth
from torch import nn

where, count = sys.argv[1], int(sys.argv[2])


def build():
    # On the GPU at once, since malloc may keep the memory of weights that were made on the CPU.
    return nn.Sequential(nn.Linear(1024, 1024, device="cuda"))


def private_bytes():
    with open("/proc/self/smaps_rollup") as rollup:
        return next(int(line.split()[1]) << 10 for line in rollup if line.startswith("Private_Dirty"))


model = build()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
gc.disable()
average = build().requires_grad_(False) if where == "before" else None
data = [[] for _ in range(count)]
average = average or build().requires_grad_(False)
if where == "frozen":
    gc.freeze()
if where != "uncollected":
    gc.collect()
    gc.enable()

end, kept_open = os.pipe()
if os.fork() == 0:
    os.close(kept_open)
    os.read(end, 1)
    os._exit(0)
for _ in range(20):
    (model(torch.ones(8, 1024).cuda()) + build()(torch.ones(8, 1024).cuda())).sum().backward()
    optimizer.step()
truth.write(private=private_bytes(), weights_frozen=truth.size(average.parameters()))
os._exit(0)
