"""The operators by which values reach the host, decide a shape, or pass between ranks."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from memtrace_vgpu import densities, dispatch, guesses, hollow, shadows
from memtrace_vgpu.evaluation import Operator, Run, on_device

# As in vgpu/driver/contents.h.
LARGEST_REAL_COPY = 1 << 20


def read_scalar(operator: Operator, given: dict[str, Any], run: Run) -> Any:
    tensor = given["self"]
    value = shadows.value_of(tensor).item()
    if shadows.is_guess(tensor):
        guesses.note(f"{value:.4g}" if isinstance(value, float) else repr(value))
    return value


def compare(operator: Operator, given: dict[str, Any], run: Run) -> bool:
    tensors = given["self"], given["other"]
    is_equal = tensors[0].shape == tensors[1].shape
    if is_equal and all(map(shadows.is_small, tensors)):
        is_equal = operator.compute(given)[1]
    if any(map(shadows.is_guess, tensors)):
        guesses.note(repr(is_equal))
    return bool(is_equal)


def copy(operator: Operator, given: dict[str, Any], run: Run) -> Any:
    target, source = given["self"], given["src"]
    if target.is_cuda:
        return operator.follow(given, run)
    if hollow.is_on and hollow.skips_copy(target, source):
        return target
    result = run()
    if shadows.is_small(source):
        target.detach().copy_(shadows.value_of(source))
        if shadows.is_guess(source):
            guesses.note("a tensor of stand-ins")
    return result


def placed(value: Tensor, like: Tensor, guessed: bool) -> Tensor:
    tensor = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=like.device)
    if shadows.is_small(tensor):
        shadows.remember(tensor, value, guessed)
    return tensor


def find_nonzero(operator: Operator, given: dict[str, Any], run: Run) -> Tensor:
    mask = given["self"]
    is_computed = shadows.is_small(mask) and shadows.is_known(mask)
    value = shadows.value_of(mask).nonzero() if is_computed else None
    is_blind = densities.is_blind(mask)
    if value is not None and (len(value) > 0 or not is_blind):
        if shadows.is_guess(mask):
            guesses.note("elements chosen from stand-ins")
        return placed(value, mask, shadows.is_guess(mask))
    # With the values unknown every element counts, so that no work is skipped.
    # A table of zeros may have been filled by a kernel of Triton's.
    mean = (None if is_blind else densities.mean_of(mask)) or 1.0
    count = math.ceil(round(mask.numel() * min(abs(mean), 1), 6))
    guesses.note("every element" if count == mask.numel() else "an even share of the elements")
    if count * mask.dim() > shadows.MOST_INTEGERS or mask.dim() == 0:
        return torch.empty((count, mask.dim()), dtype=torch.long, device=mask.device)
    places = torch.arange(count, device="cpu") * mask.numel() // max(count, 1)
    columns: list[Tensor] = []
    for size in reversed(mask.shape):
        columns.insert(0, places % max(size, 1))
        places = places // max(size, 1)
    return placed(torch.stack(columns).t(), mask, True)


def find_unique(operator: Operator, given: dict[str, Any], run: Run) -> tuple[Tensor, ...]:
    values = given["self"]
    guessed = shadows.is_guess(values)
    if guessed:
        guesses.note("its distinct stand-ins" if shadows.is_known(values) else "every element distinct")
    if not shadows.is_known(values):
        given = given | {
            "self": torch.arange(values.numel(), device="cpu").reshape(values.shape).to(values.dtype)
        }
    return tuple(placed(part, values, guessed) for part in operator.compute(given)[1])


def through_driver(target: Tensor, source: Tensor) -> None:
    below = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
    dispatch.redispatch(torch.ops.aten.copy_.default, below, target, source)


def communicate(operator: Operator, given: dict[str, Any], run: Run) -> Any:
    """The virtual NCCL moves what the driver holds, which is only what came in since the last kernel."""
    tensors = on_device(list(given.values()))
    is_real = all(
        shadows.is_small(each) and each.nbytes <= LARGEST_REAL_COPY and each.is_contiguous()
        for each in tensors
    )
    sent = on_device([value for name, value in given.items() if not name.startswith("output")])
    only_receives = operator.name in ("broadcast_", "recv_", "recv_any_source_", "scatter_")
    guessed = any(shadows.is_guess(each) and (shadows.is_float(each) or not only_receives) for each in sent)
    for tensor in sent if is_real else []:
        through_driver(tensor.detach(), shadows.value_of(tensor))
    result = run()
    received = on_device([value for name, value in given.items() if name.startswith("output")]) or sent
    for tensor in received if operator.name != "send" else []:
        if not is_real:
            shadows.forget(tensor)
            densities.forget(tensor)
            continue
        value = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
        through_driver(value, tensor.detach())
        shadows.remember(tensor, value, guessed)
    return result
