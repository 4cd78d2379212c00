"""Saves large checkpoints as holes. Their weights are meaningless, and would take minutes and real RAM.

Whatever a save does on the GPU, such as gathering shards, has happened by then.
"""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from typing import Any

import torch

from memtrace_vgpu.fit import status

LARGEST_REAL = 64 << 20


def bytes_in(value: Any) -> int:
    if isinstance(value, torch.Tensor):
        return int(value.numel() * value.element_size())
    if isinstance(value, torch.nn.Module):
        return bytes_in(list(value.parameters()))
    parts = (
        value.values() if isinstance(value, Mapping) else value if isinstance(value, (list, tuple)) else ()
    )
    return sum(map(bytes_in, parts))


def note_save() -> None:
    from memtrace_vgpu.fit import optimizers

    if optimizers.updates:
        status.tell("save")


def hollow_torch(module: Any) -> None:
    save = module.save

    @functools.wraps(save)
    def save_holes(obj: Any, f: Any, *arguments: Any, **options: Any) -> Any:
        note_save()
        # Before PyTorch 2.5 there is no way to skip the data.
        if bytes_in(obj) <= LARGEST_REAL or not hasattr(module, "skip_data"):
            return save(obj, f, *arguments, **options)
        with module.skip_data():
            return save(obj, f, *arguments, **options)

    module.save = save_holes


def hollow_safetensors(module: Any) -> None:
    save = module.save_file

    @functools.wraps(save)
    def save_holes(tensors: Any, filename: Any, metadata: Any = None, **options: Any) -> Any:
        note_save()
        names = {dtype: name for name, dtype in module._TYPES.items()}
        if bytes_in(tensors) <= LARGEST_REAL or any(each.dtype not in names for each in tensors.values()):
            return save(tensors, filename, metadata, **options)
        index: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
        end = 0
        for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].element_size()):
            start, end = end, end + bytes_in(tensor)
            index[name] = {"dtype": names[tensor.dtype], "shape": tensor.shape, "data_offsets": [start, end]}
        header = json.dumps(index).encode()
        header += b" " * (-len(header) % 8)
        with open(filename, "wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
        return os.truncate(filename, 8 + len(header) + end)

    module.save_file = save_holes
