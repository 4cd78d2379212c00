"""Trains a layer inside a range, both of that name, and then runs out of memory. Usage: named.py NAME"""

import sys

import torch
from torch import nn

model = nn.Sequential()
model.add_module(sys.argv[1], nn.Linear(1024, 1024).cuda())
with torch.profiler.record_function(sys.argv[1]):
    model(torch.zeros(4096, 1024).cuda()).sum().backward()
torch.empty(1 << 40, device="cuda")
