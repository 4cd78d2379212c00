"""Finds the largest batch that a data set will give."""

from __future__ import annotations

import random
import time
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import torch

# Reading stops after the first while all samples are of one size, and otherwise after the second.
SECONDS_IF_EVEN, SECONDS = 2, 5
DEEPEST = 6


def size_of(sample: Any, depth: int = 0) -> int:
    """In elements, characters or pixels."""
    if hasattr(sample, "shape"):
        return int(torch.Size(sample.shape).numel())
    if isinstance(sample, (str, bytes)):
        return len(sample)
    if isinstance(sample, Number) or sample is None or depth == DEEPEST:
        return 1
    if hasattr(sample, "getbands"):
        return int(sample.width * sample.height)
    if isinstance(sample, (list, tuple)):
        is_flat = len(sample) > DEEPEST and isinstance(sample[0], Number) and isinstance(sample[-1], Number)
        return len(sample) if is_flat else sum(size_of(part, depth + 1) for part in sample)
    parts = sample if isinstance(sample, Mapping) else getattr(sample, "__dict__", {})
    return sum(size_of(part, depth + 1) for part in parts.values())


@dataclass
class Scan:
    dataset: Any  # Keeps its id from being reused.
    sizes: dict[int, int]
    count: int  # of all that the loader will read

    def is_even(self) -> bool:
        return len(set(self.sizes.values())) <= 1

    def weigh(self, indices: list[Any]) -> tuple[int, int]:
        """A batch is padded to its largest sample."""
        sizes = [self.sizes.get(index, 0) for index in indices if isinstance(index, int)]
        return len(indices) * max(sizes, default=0), sum(sizes)


scans: dict[int, Scan] = {}


def scan(dataset: Any, batches: list[list[Any]]) -> Scan:
    if id(dataset) in scans:
        return scans[id(dataset)]
    indices = list({index for batch in batches for index in batch if isinstance(index, int)})
    found = scans[id(dataset)] = Scan(dataset, {}, max(len(indices), len(dataset)))
    if isinstance(dataset, torch.utils.data.TensorDataset):
        found.sizes, found.count = dict.fromkeys(indices, 1), len(indices)
        return found
    random.Random(0).shuffle(indices)
    began, distinct = time.monotonic(), set()
    for index in indices:
        found.sizes[index] = size_of(dataset[index])
        distinct.add(found.sizes[index])
        if time.monotonic() - began > (SECONDS if len(distinct) > 1 else SECONDS_IF_EVEN):
            break
    return found
