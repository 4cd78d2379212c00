"""The answers for what was too large to compute, and the list of lines that were given one."""

from __future__ import annotations

import os
import sys
from typing import Any

import torch
from torch import Tensor

from memtrace_vgpu import shadows

# Names of NVTX ranges, which report/query/guesses.c reads.
FOLLOWS_VALUES, GUESS, ROUTING = "vgpu:values", "vgpu:guess", "vgpu:routing"

MOST_EXPERTS, FEWEST_TOKENS = 1024, 64

OURS_OR_STANDARD = (os.path.dirname(__file__), os.path.dirname(torch.__file__) + os.sep, "<frozen ")
said: set[Any] = set()


def say(name: str) -> None:
    torch.cuda.nvtx.range_push(name)
    torch.cuda.nvtx.range_pop()


def is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def note(answer: str) -> None:
    """With the innermost frame outside torch, and the innermost outside all packages, as a site has."""
    lines: list[str] = []
    frame: Any = sys._getframe()
    while frame and len(lines) < 2:
        file = frame.f_code.co_filename
        if not file.startswith(OURS_OR_STANDARD) and (is_installed(file) or "/lib/python3" not in file):
            line = f"{frame.f_lineno}\t{frame.f_code.co_name}\t{file}"
            lines += [line] * ((not lines) + (not is_installed(file)))
        frame = frame.f_back
    if lines and tuple(lines) not in said:
        said.add(tuple(lines))
        say("\n".join([GUESS, answer, *lines]).encode(errors="replace").decode())


def spread(shape: Any, dimension: int, choices: int) -> Tensor:
    """Indices that differ along one dimension and cover all evenly, as a router's should. They begin in the
    middle, since the tokens that end a text are near a vocabulary's ends."""
    moved = list(shape) or [1]
    moved[dimension], moved[-1] = moved[-1], moved[dimension]
    indices = (torch.arange(torch.Size(moved).numel(), device="cpu") + choices // 2) % max(choices, 1)
    return indices.reshape(moved).transpose(dimension, -1).reshape(shape)


def is_in_module() -> bool:
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "_call_impl":
        frame = frame.f_back
    return frame is not None


def is_routing(scores: Tensor, dimension: int, result: Tensor) -> bool:
    """Many tokens each choose a few of some experts. A vocabulary is larger."""
    experts, is_last = scores.shape[-1], dimension % scores.dim() == scores.dim() - 1
    return is_in_module() and bool(
        is_last and result.shape[-1] < experts <= MOST_EXPERTS and scores.numel() >= FEWEST_TOKENS * experts
    )


def skewed(indices: Tensor, experts: int) -> Tensor:
    """Half the tokens choose the same first experts, and the rest are still spread evenly."""
    rows = indices.reshape(-1, indices.shape[-1]).clone()
    rows[: len(rows) // 2] = torch.arange(rows.shape[1], device="cpu") % experts
    return rows.reshape(indices.shape)


def choice_among(name: str, given: dict[str, Any], result: Any) -> Tensor | None:
    """For an operator that picks the best of some scores: the indices, if the scores tell it nothing."""
    scores = given["self"]
    if not shadows.is_float(scores) or not shadows.is_guess(scores) or scores.dim() == 0:
        return None
    dimension = given.get("dim", -1 if name in ("topk", "sort") else None)
    if shadows.is_small(scores) and shadows.is_known(scores):
        values = shadows.value_of(scores)
        best = values.amax(dimension if dimension is not None else [], keepdim=True)
        if (values == best).sum() * 2 <= values.numel():
            return None
    choices = scores.numel() if dimension is None else scores.shape[dimension]
    indices = spread(result.shape, (dimension or 0) if name in ("topk", "sort") else -1, choices)
    if name == "topk" and is_routing(scores, dimension or 0, result):
        if ROUTING not in said:
            said.add(ROUTING)
            say(ROUTING)
        if os.environ.get("MEMTRACE_VGPU_ROUTING") == "skewed":
            return skewed(indices, choices)
    return indices
