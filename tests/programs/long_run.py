"""A small model for many steps, with one brief spike. Usage: long_run.py STEPS SPIKE_STEP steady|varied

With `varied`, each batch has a shape of its own, and one tensor of each step is kept.
"""

import sys

import torch
import truth
from torch import nn

steps, spike_step, is_varied = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "varied"
model = nn.Sequential(*(nn.Sequential(nn.Linear(512, 512), nn.GELU()) for _ in range(4))).cuda()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
kept, peaks = [], []

for step in range(1, steps + 1):
    torch.cuda.reset_peak_memory_stats()
    rows = 1024 + (step * 7919 % 4099 if is_varied else 0)
    output = model(torch.empty(rows, 512, device="cuda"))
    output.square().mean().backward()
    if step == spike_step:
        torch.empty(256 << 20, dtype=torch.uint8, device="cuda")  # the spike
    if is_varied:
        kept.append(output.detach().sum(1))
    optimizer.step()
    optimizer.zero_grad()
    del output
    peaks.append(torch.cuda.max_memory_allocated())

truth.write(peaks=peaks)
