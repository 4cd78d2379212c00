"""The values of small tensors on the device, each storage's in a twin on the CPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

# In elements. Masks and token ids may be long; bytes are mostly quantised weights, and floats seldom branch.
MOST_INTEGERS, MOST_BYTES, MOST_FLOATS = 1 << 22, 1 << 20, 1 << 16


@dataclass
class Shadow:
    storage: Any
    reference: Any  # Also keeps the storage's key from being reused.
    is_guess: bool
    is_blind: bool = False  # a guess that follows from stand-ins, and not from indices that were spread


shadows: dict[int, Shadow] = {}
sweep_at = 0


def is_float(tensor: Tensor) -> bool:
    return bool(tensor.dtype.is_floating_point or tensor.dtype.is_complex)


def most_elements(tensor: Tensor) -> int:
    if is_float(tensor):
        return MOST_FLOATS
    return MOST_BYTES if tensor.dtype in (torch.uint8, torch.int8) else MOST_INTEGERS


def is_small(tensor: Tensor) -> bool:
    return bool(tensor.numel() <= most_elements(tensor))


def stand_in(tensor: Tensor) -> int:
    """For what no kernel computed. A float is 1, which is finite, positive and safe to divide by."""
    return int(is_float(tensor))


def key_of(tensor: Tensor) -> int:
    return int(torch._C._storage_id(tensor))


def view(shadow: Shadow, tensor: Tensor) -> Tensor:
    """It grows the twin if the storage has been resized."""
    twin = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return twin.set_(shadow.storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def is_known(tensor: Tensor) -> bool:
    return key_of(tensor) in shadows


def is_guess(tensor: Tensor) -> bool:
    shadow = shadows.get(key_of(tensor))
    return tensor.numel() > 0 and (shadow is None or shadow.is_guess)


def is_blind(tensor: Tensor) -> bool:
    shadow = shadows.get(key_of(tensor))
    return shadow is not None and shadow.is_blind


def value_of(tensor: Tensor) -> Tensor:
    shadow = shadows.get(key_of(tensor))
    if shadow:
        return view(shadow, tensor)
    return torch.full(tensor.shape, stand_in(tensor), dtype=tensor.dtype, device="cpu")


def forget(tensor: Tensor) -> None:
    shadows.pop(key_of(tensor), None)


def sweep() -> None:
    global sweep_at
    for key, shadow in list(shadows.items()):
        if shadow.reference.expired():
            shadows.pop(key, None)
    sweep_at = len(shadows) + max(16, len(shadows) // 8)


def remember(tensor: Tensor, value: Tensor, guessed: bool, blind: bool = False) -> None:
    """Nothing is kept of a part of a large storage."""
    storage = tensor.untyped_storage()
    elements = storage.nbytes() // tensor.element_size()
    if elements > most_elements(tensor):
        forget(tensor)
        return
    shadow = shadows.get(key_of(tensor))
    if not shadow:
        if len(shadows) >= sweep_at:
            sweep()
        twin = torch.full((elements,), stand_in(tensor), dtype=tensor.dtype, device="cpu")
        shadow = shadows[key_of(tensor)] = Shadow(twin.untyped_storage(), StorageWeakRef(storage), False)
    shadow.is_guess = guessed or (shadow.is_guess and tensor.numel() < elements)
    shadow.is_blind = blind or (shadow.is_blind and tensor.numel() < elements)
    view(shadow, tensor).copy_(value)
