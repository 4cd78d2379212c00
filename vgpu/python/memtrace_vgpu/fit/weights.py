"""Finds the weights on the CPU, as they are built or read from a checkpoint, and makes them hollow."""

from __future__ import annotations

import mmap
import os
from typing import Any

import torch
from torch import Tensor

from memtrace_vgpu import dispatch, hollow, operators

CHECKPOINTS = (".safetensors", ".bin")

# A storage has one user for its tensor, and one for its object in Python.
SOLE_USERS = 2

libraries: list[Any] = []  # A library's kernels last as long as it does.


def on_parameter(module: Any, name: str, parameter: Any) -> None:
    """One that shares its storage may be a view of the job's data."""
    is_plain = type(parameter) is torch.nn.Parameter and not torch.compiler.is_compiling()
    if is_plain and parameter.is_cpu and hollow.is_large(parameter):
        storage = parameter.untyped_storage()
        operators.install()
        if torch._C._storage_Use_Count(storage._cdata) <= SOLE_USERS:
            hollow.empty_out(parameter)


def zeros_like(below: Any, like: Tensor, **options: Any) -> Any:
    """Such as the state of an optimizer that runs on the CPU."""
    with torch._C.DisableTorchFunction():
        if below.highestPriorityTypeId() == dispatch.Key.CPU and hollow.is_hollow(like):
            result = torch.empty_like(like, **options)
            if result.is_cpu and hollow.is_large(result):
                hollow.empty_out(result)
            return result.zero_()
        return dispatch.redispatch(torch.ops.aten.zeros_like.default, below, like, **options)


def map_unreserved(path: str) -> Any:
    with open(path, "rb") as file:
        pages = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | hollow.MAP_NORESERVE)
    return torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()


def watch(_: Any) -> None:
    if not dispatch.TELLS_KEYS:  # Releases that old cannot say when a storage is freed, or who owns it.
        return
    map_file = torch.UntypedStorage.from_file

    def from_file(filename: Any, shared: bool = False, *arguments: Any, **options: Any) -> Any:
        if shared or not str(filename).endswith(CHECKPOINTS):
            return map_file(filename, shared, *arguments, **options)
        try:
            storage = map_file(filename, shared, *arguments, **options)
        except RuntimeError:
            if not os.path.isfile(filename):
                raise
            storage = map_unreserved(filename)  # Linux refuses a file that is larger than the RAM.
        operators.install()
        hollow.add_file(storage)
        return storage

    hollow.is_on = True
    torch.UntypedStorage.from_file = staticmethod(from_file)
    torch.nn.modules.module.register_module_parameter_registration_hook(on_parameter)
    libraries.append(torch.library.Library("aten", "IMPL"))
    dispatch.register(libraries[0], "zeros_like", zeros_like)
