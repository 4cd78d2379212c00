"""A small job that goes through each kind of hook on PyTorch. With `api`, it loads memtrace itself, late."""

import contextlib
import os
import platform
import sys

import torch
import truth
from torch import nn


def train():
    model = nn.Sequential(*[nn.Linear(1024, 1024, bias=False, device="cuda") for _ in range(3)])
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(12):
        batch = torch.empty(2048, 1024, device="cuda")  # the batch
        with torch.profiler.record_function("my range"):
            loss = model(batch).sum()  # the forward call
        loss.backward()  # the backward call
        optimizer.step()
        optimizer.zero_grad()
    return model, optimizer


def run():
    global kept
    model, optimizer = train()
    kept = [
        model,
        optimizer,
        torch.empty_strided((3, 5, 4096), (1, 3, 15), dtype=torch.int16, device="cuda"),
        torch.empty(0, dtype=torch.float64, device="cuda").resize_(7, 4096),
        torch.empty(11, 4096, dtype=torch.int32).pin_memory(),
    ]
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 20, 1 << 20, dtype=torch.bfloat16, device="cuda")  # the request
    with torch.cuda.stream(torch.cuda.Stream()):  # the stream
        torch.empty(1 << 20, device="cuda")
    truth.write(
        machine=platform.machine(), page=os.sysconf("SC_PAGESIZE"), **truth.holdings(model, optimizer)
    )


if sys.argv[1:] == ["api"]:
    import cuda_memtrace

    with cuda_memtrace.record("run"):
        run()
else:
    run()
