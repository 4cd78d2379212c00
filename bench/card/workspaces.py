"""The memory that libraries take during an operator, as lines of figures.jsonl. Usage: workspaces.py SWEEP"""

from __future__ import annotations

import itertools
import json
import sys
from functools import partial
from typing import Any, Callable

import torch
from torch import nn

PRECISIONS = {"fp16": torch.half, "bf16": torch.bfloat16, "tf32": torch.float, "fp32": torch.float}

# The input's shape, then the output's channels, the kernel, the stride and the groups.
CONVOLUTIONS = (
    ((32, 64, 56, 56), 64, 3, 1, 1),
    ((1, 256, 256, 256), 128, 3, 1, 1),
    ((1, 64, 16, 64, 64), 64, 3, 1, 1),
    ((32, 3, 224, 224), 64, 7, 2, 1),
    ((32, 256, 56, 56), 64, 1, 1, 1),
    ((32, 128, 56, 56), 128, 3, 2, 1),
    ((64, 512, 7, 7), 512, 3, 1, 1),
    ((32, 96, 56, 56), 96, 7, 1, 96),
    ((2, 4, 64, 64, 64), 32, 3, 1, 1),
)


def outside_pytorch() -> int:
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return int(total - free - torch.cuda.memory_reserved())


def measure(operator: Callable[[], Any], **facts: Any) -> None:
    """Twice, since the first call may search for an engine or make a plan."""
    for call in ("first", "again"):
        torch.cuda.reset_peak_memory_stats()
        before, outside = torch.cuda.memory_stats(), outside_pytorch()
        try:
            result = operator()
        except RuntimeError as error:
            facts[call] = {"error": str(error)[:200]}
            break
        after = torch.cuda.memory_stats()
        facts[call] = {
            "temporary": after["allocated_bytes.all.peak"] - after["allocated_bytes.all.current"],
            "kept": after["allocated_bytes.all.current"] - before["allocated_bytes.all.current"],
            "outside_pytorch": outside_pytorch() - outside,
            "caught_ooms": after["num_ooms"] - before["num_ooms"],
        }
        del result
    with open("figures.jsonl", "a") as figures:
        print(json.dumps(facts), file=figures)


def leave_room_for(size: int) -> None:
    """And for the allocator's rounding, but for no workspace of that size."""
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + size + (22 << 20)
    torch.cuda.set_per_process_memory_fraction(min(1.0, limit / torch.cuda.mem_get_info()[1]))


def convolve(case: Any, precision: str, is_last: bool, is_starved: bool) -> None:
    shape, channels, kernel, stride, groups = case
    rank = len(shape) - 2
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    last = torch.channels_last if rank == 2 else torch.channels_last_3d
    layout = last if is_last else torch.contiguous_format
    sides = [(side - 1) // stride + 1 for side in shape[2:]]
    x, weight, y = (
        torch.empty(each, dtype=PRECISIONS[precision], device="cuda", memory_format=layout).normal_()
        for each in (shape, (channels, shape[1] // groups, *[kernel] * rank), (shape[0], channels, *sides))
    )
    settings = (None, [stride] * rank, [kernel // 2] * rank, [1] * rank, False, [0] * rank, groups)
    backward = partial(torch.ops.aten.convolution_backward, y, x, weight, *settings)
    for name, operator, result in (
        ("forward", partial(torch.ops.aten.convolution, x, weight, *settings), y),
        ("input gradient", partial(backward, [True, False, False]), x),
        ("weight gradient", partial(backward, [False, True, False]), weight),
    ):
        if is_starved:
            leave_room_for(result.nbytes)
        sizes = {"input": x.nbytes, "weight": weight.nbytes, "output": y.nbytes}
        measure(operator, operator_name=name, case=case, precision=precision, channels_last=is_last, **sizes)
    torch.cuda.set_per_process_memory_fraction(1.0)


def convolutions(cases: Any = CONVOLUTIONS, is_starved: bool = False) -> None:
    for case, precision, is_last in itertools.product(cases, PRECISIONS, (False, True)):
        convolve(case, precision, is_last, is_starved)


def benchmarked() -> None:
    torch.backends.cudnn.benchmark = True
    convolutions(CONVOLUTIONS[:4])


def starved() -> None:
    convolutions(CONVOLUTIONS[1:3], is_starved=True)


def run_layer(layer: nn.Module, x: Any, mode: str) -> Any:
    layer.zero_grad()
    with torch.set_grad_enabled(mode != "inference"):
        output = layer.train(mode != "inference")(x)[0]
    return output.sum().backward() if mode == "forward and backward" else output


def recurrent() -> None:
    # Steps, batch, width, layers, and whether it runs both ways.
    cases = ((128, 32, 512, 1, False), (512, 32, 512, 2, False), (128, 64, 1024, 2, True))
    for kind, case, precision in itertools.product((nn.LSTM, nn.GRU), cases, ("fp16", "fp32")):
        steps, batch, width, layers, both_ways = case
        where = {"device": "cuda", "dtype": PRECISIONS[precision]}
        layer = kind(width, width, layers, bidirectional=both_ways, **where)
        x = torch.randn(steps, batch, width, **where)
        for mode in ("inference", "forward", "forward and backward"):
            facts = {"operator_name": kind.__name__, "case": case, "precision": precision, "mode": mode}
            measure(partial(run_layer, layer, x, mode), **facts)


def transforms() -> None:
    # Powers of two, a smooth length and a prime one, which cuFFT treats in different ways.
    for shape in ((4096, 1024), (16, 1 << 20), (256, 48000), (256, 10007), (16, 512, 512)):
        x = torch.randn(shape, device="cuda")
        for name in ("fft", "rfft", "irfft", "rfft2"):
            measure(partial(getattr(torch.fft, name), x), operator_name=name, case=shape)
    sound = torch.randn(16, 480000, device="cuda")
    for size in (400, 1024):
        window = torch.hann_window(size, device="cuda")
        measure(
            partial(sound.stft, size, window=window, return_complex=True), operator_name="stft", case=size
        )


def solvers() -> None:
    for shape in ((512, 512), (2048, 2048), (256, 32, 32), (8, 256, 256), (8192, 256)):
        x = torch.randn(shape, device="cuda")
        positive = x.mT @ x + shape[-2] * torch.eye(shape[-1], device="cuda")
        measure(partial(torch.linalg.svd, x, full_matrices=False), operator_name="svd", case=shape)
        measure(partial(torch.linalg.qr, x), operator_name="qr", case=shape)
        for name in ("eigh", "inv", "cholesky"):
            measure(partial(getattr(torch.linalg, name), positive), operator_name=name, case=positive.shape)


globals()[sys.argv[1]]()
