"""Trains on batches of uneven size, and gives PyTorch's counters for each step.

Usage: step_counters.py STEPS DEVICE...
"""

import sys

import torch
import truth
from torch import nn

steps, devices = int(sys.argv[1]), sys.argv[2:]
gpus = [device for device in devices if device != "cpu"]
layers = [nn.Sequential(nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 1024)).to(each) for each in devices]
optimizer = torch.optim.AdamW(nn.ModuleList(layers).parameters())
counters = []


def train(rows: int) -> None:
    x = torch.empty(rows, 1024, device=devices[0])
    for layer, device in zip(layers, devices):
        x = layer(x.to(device))
    x.sum().backward()
    optimizer.step()
    optimizer.zero_grad()


for step in range(1, steps + 1):
    if gpus and step % 4 == 0:
        torch.cuda.empty_cache()
    for gpu in gpus:
        torch.cuda.reset_peak_memory_stats(gpu)
    train(1024 + step * 7919 % 4099 if gpus else 256)
    counters.append([[torch.cuda.max_memory_allocated(g), torch.cuda.max_memory_reserved(g)] for g in gpus])

truth.write(counters=counters, weights=sum(p.nbytes for p in layers[0].parameters()))
