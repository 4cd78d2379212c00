"""Trains a little, and survives an OOM. With `own`, dumps PyTorch's own snapshot as own.pickle."""

import contextlib
import sys

import torch
import truth
from torch import nn

if "own" in sys.argv:
    torch.cuda.memory._record_memory_history(stacks="python")
model = nn.Sequential(nn.Linear(2048, 4096), nn.GELU(), nn.Linear(4096, 2048)).cuda()
optimizer = torch.optim.Adam(model.parameters())
for step in range(3):
    model(torch.zeros(4096, 2048).cuda()).sum().backward()  # the passes
    optimizer.step()
    optimizer.zero_grad()
    if step == 1:
        with contextlib.suppress(torch.cuda.OutOfMemoryError):
            torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
if "own" in sys.argv:
    torch.cuda.memory._dump_snapshot("own.pickle")
truth.write(allocated=torch.cuda.memory_allocated(), reserved=torch.cuda.memory_reserved())
