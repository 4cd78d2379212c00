"""What is known of a mask or a table of counts that is too large to compute: the mean of its elements.

Without it, a large one-hot table would sum to zero, and the work that it selects would be skipped.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from memtrace_vgpu import shadows

SAMPLES = 1 << 14
REDUCTIONS = ("sum", "nansum", "mean", "any", "max", "amax")
COPIES = ("copy_", "clone", "cat", "index", "index_select", "gather", "roll", "flip")


@dataclass
class Density:
    mean: float
    reference: Any
    is_uniform: bool = False  # random floats between 0 and 1
    is_blind: bool = False  # it follows from stand-ins, so the real one may be anything
    columns: Tensor | None = None  # for a one-hot table, each column's own mean


densities: dict[int, Density] = {}
sweep_at = 0
generator = torch.Generator().manual_seed(0)


def density_of(tensor: Tensor) -> Density | None:
    return densities.get(shadows.key_of(tensor))


def forget(tensor: Tensor) -> None:
    densities.pop(shadows.key_of(tensor), None)


def remember(tensor: Tensor, mean: float, **facts: Any) -> None:
    global sweep_at
    storage = tensor.untyped_storage()
    if tensor.numel() * tensor.element_size() < storage.nbytes():
        return
    if len(densities) >= sweep_at:
        for key in [key for key, each in list(densities.items()) if each.reference.expired()]:
            densities.pop(key, None)
        sweep_at = 2 * len(densities) + 16
    densities[shadows.key_of(tensor)] = Density(mean, StorageWeakRef(storage), **facts)


def is_blind(tensor: Tensor) -> bool:
    if shadows.is_known(tensor) or not tensor.is_cuda:
        return shadows.is_blind(tensor)
    density = density_of(tensor)
    return density.is_blind if density else True


def mean_of(value: Any) -> float | None:
    if not isinstance(value, Tensor):
        return float(value)
    if value.is_cuda and not shadows.is_known(value):
        density = density_of(value)
        if not density or density.is_uniform:
            return None
        is_column = all(stride != 1 for size, stride in zip(value.shape, value.stride()) if size > 1)
        if density.columns is not None and is_column:
            return float(density.columns[value.storage_offset() % len(density.columns)])
        return density.mean
    return float(sample_of(value, value.shape).double().mean())


def sample_of(tensor: Tensor, shape: Any) -> Tensor:
    """The same places of each operand, once it is broadcast."""
    if shadows.is_known(tensor) or not tensor.is_cuda:
        spots = torch.Generator().manual_seed(0)
        places = tuple(torch.randint(size, (SAMPLES,), generator=spots, device="cpu") for size in shape)
        return (shadows.value_of(tensor) if tensor.is_cuda else tensor).broadcast_to(shape)[places]
    density = density_of(tensor)
    if not density:
        return torch.full((SAMPLES,), shadows.stand_in(tensor), dtype=tensor.dtype, device="cpu")
    draws = torch.rand(SAMPLES, generator=generator, device="cpu")
    return (draws if density.is_uniform else (draws + density.mean).floor()).to(tensor.dtype)


def mean_after_scatter(given: dict[str, Any], before: Density | None) -> float | None:
    added = mean_of(given["value"] if "value" in given else given["src"])
    if before is None or before.is_uniform or added is None:
        return None
    return float(before.mean + added * given["index"].numel() / given["self"].numel())


def columns_after_scatter(given: dict[str, Any], before: Density | None, mean: float | None) -> Tensor | None:
    table, index = given["self"], given["index"]
    is_along_rows = given["dim"] % table.dim() == table.dim() - 1 and table.is_contiguous()
    if not before or before.mean != 0 or not mean or not is_along_rows or not shadows.is_known(index):
        return None
    counts = shadows.value_of(index).flatten().bincount(minlength=table.shape[-1]).double()
    return counts * (mean / counts.mean())


def follow_large(operator: Any, given: dict[str, Any], inputs: list[Tensor], output: Tensor) -> None:
    name, before = operator.name, density_of(given["self"]) if isinstance(given.get("self"), Tensor) else None
    mean, columns, blind = None, None, any(map(is_blind, inputs))
    if name == "uniform_" and (given.get("from", 0), given.get("to", 1)) == (0, 1):
        remember(output, 0.5, is_uniform=True)
        return
    if name in ("zero_", "fill_"):
        # Gradients begin as zeros, and autograd does not add in place to a storage that Python has seen.
        mean = None if shadows.is_float(output) else mean_of(given.get("value", 0))
    elif name.startswith("scatter"):
        before = before or (
            Density(0, None) if given.get("value") == 1 and shadows.is_float(output) else None
        )
        mean, blind = mean_after_scatter(given, before), False
        columns = columns_after_scatter(given, before, mean)
    elif name in COPIES and inputs and (not shadows.is_float(inputs[0]) or density_of(inputs[0])):
        mean, blind = mean_of(inputs[0]), is_blind(inputs[0])
    elif not shadows.is_float(output) and torch.Tag.pointwise in operator.overload.tags:
        small = {
            key: sample_of(each, output.shape) if isinstance(each, Tensor) else each
            for key, each in given.items()
        }
        twins, result = operator.compute(small)
        mean = float((twins[operator.written[0]] if operator.written else result).double().mean())
    forget(output)
    if mean is not None:
        remember(output, mean, is_blind=blind, columns=columns)


def follow_reduction(name: str, given: dict[str, Any], source: Tensor, output: Tensor) -> None:
    """Spreads the whole evenly, and rounds up so that nothing is left out."""
    mean, share = mean_of(source), source.numel() / max(output.numel(), 1)
    if name in ("histc", "bincount"):
        value = share
    elif mean is None or (mean == 0 and shadows.is_float(source)):  # A kernel of Triton's may have filled it.
        return
    else:
        value = mean * share if name.endswith("sum") else mean if name == "mean" else -(-mean // 1)
    values, density = torch.tensor(value, dtype=torch.float64, device="cpu"), density_of(source)
    if name == "sum" and density and density.columns is not None and output.numel() == len(density.columns):
        values = (density.columns * share).reshape(output.shape)
    blind = name not in ("histc", "bincount") and is_blind(source)
    shadows.remember(
        output, values if shadows.is_float(output) else values.round(decimals=6).ceil(), True, blind
    )


def follow(operator: Any, given: dict[str, Any], inputs: list[Tensor], outputs: list[Tensor]) -> None:
    """For an operator that could not be computed."""
    if len(outputs) != 1 or outputs[0].numel() == 0:
        for each in outputs:
            forget(each)
        return
    try:
        if operator.name in (*REDUCTIONS, "histc", "bincount") and shadows.is_small(outputs[0]):
            follow_reduction(operator.name, given, inputs[0], outputs[0])
        else:
            follow_large(operator, given, inputs, outputs[0])
    except Exception:  # The CPU lacks the operator.
        forget(outputs[0])
