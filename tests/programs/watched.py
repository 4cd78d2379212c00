"""Trains when told: each line of input is Python, and is answered with PyTorch's counters for it.

Usage: watched.py DEVICE
"""

import contextlib
import json
import sys
import time

import torch
from torch import nn

DEVICE, MIB = sys.argv[1], 1 << 20
model = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters())
history, on_host = [], []


def train(steps: int, rows: int = 4096, leak: int = 0, host_leak: int = 0) -> None:
    for _ in range(steps):
        model(torch.empty(rows, 1024, device=DEVICE)).sum().backward()
        if leak:
            history.append(torch.empty(leak * MIB, dtype=torch.uint8, device=DEVICE))  # the leak
        if host_leak:
            on_host.append(b"x" * (host_leak * MIB))
            time.sleep(0.25)
        optimizer.step()
        optimizer.zero_grad()


def overflow() -> None:
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        torch.empty(1 << 40, dtype=torch.uint8, device=DEVICE)  # too much


for line in sys.stdin:
    if DEVICE != "cpu":
        torch.cuda.reset_peak_memory_stats()
    exec(line)
    counters = {
        "allocated": torch.cuda.memory_allocated(),
        "max_allocated": torch.cuda.max_memory_allocated(),
    }
    print(json.dumps(counters | {"weights": sum(p.nbytes for p in model.parameters())}), flush=True)
