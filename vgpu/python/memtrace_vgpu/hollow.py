"""Large CPU tensors whose values are meaningless: weights, what is made of them, and what leaves the device.

Under `fit` they are allocated but never written, so they take neither time nor RAM. They read as zeros.
"""

from __future__ import annotations

import ctypes
import mmap
import weakref
from typing import Any

import torch
from torch import Tensor

from memtrace_vgpu import shadows
from memtrace_vgpu.evaluation import OVERWRITES, Operator, Run, flatten
from memtrace_vgpu.fit import status

SMALLEST = 1 << 20
SMALLEST_REMAPPED = 32 << 20  # A process may have only so many mappings.
MAP_FIXED, MAP_NORESERVE = 0x10, 0x4000

# Their answer is known, and even to read pinned pages would fill them.
SUMS = ("linalg_vector_norm", "norm", "sum")

libc = ctypes.CDLL(None)

is_on = False
sizes: dict[int, int] = {}  # by storage: the RAM that each would take, and that nothing else counts
files: dict[int, int] = {}  # the end of each mapped checkpoint, by its start
most_told = 0


def is_large(value: Any) -> bool:
    """Wider integers are mostly tokens and indices, whose values matter."""
    return (
        isinstance(value, Tensor)
        and value.layout == torch.strided
        and (value.dtype.is_floating_point or value.dtype in (torch.uint8, torch.int8))
        and value.numel() * value.element_size() >= SMALLEST
        and not shadows.is_small(value)
    )


def is_hollow(value: Any) -> bool:
    if not is_large(value) or not value.is_cpu:
        return False
    if shadows.key_of(value) in sizes:
        return True
    address = value.data_ptr()
    return any(start <= address < end for start, end in list(files.items()))


def release(start: int, size: int) -> None:
    """malloc may have given pages that are in use and hold anything."""
    first, last = start + -start % mmap.PAGESIZE, start + size - (start + size) % mmap.PAGESIZE
    ctypes.memset(start, 0, first - start)
    ctypes.memset(last, 0, start + size - last)
    pages = ctypes.c_void_p(first), ctypes.c_size_t(last - first)
    if size < SMALLEST_REMAPPED:
        libc.madvise(*pages, mmap.MADV_DONTNEED)
    else:  # Unreserved, or a process with more of it than the machine has RAM could not fork.
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE
        libc.mmap(*pages, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, ctypes.c_long(0))


def tell_total() -> None:
    """Each status is kept in the trace, so only a rise of a hundredth is told."""
    global most_told
    total = sum(list(sizes.values()))
    if total > most_told:
        most_told = total + total // 100
        status.tell("hollow", value=most_told)


def empty_out(tensor: Tensor) -> bool:
    """Makes its whole storage hollow. False if that belongs to NumPy, a file or several processes."""
    if is_hollow(tensor):
        return True
    storage = tensor.untyped_storage()
    is_pinned = torch.cuda.is_initialized() and tensor.is_pinned()  # The recorder counts that itself.
    if not is_pinned:
        if not storage.resizable() or storage.is_shared():
            return False
        release(storage.data_ptr(), storage.nbytes())
    key = shadows.key_of(tensor)
    sizes[key] = 0 if is_pinned else storage.nbytes()
    weakref.finalize(storage, sizes.pop, key, None)
    tell_total()
    return True


def add_file(storage: Any) -> None:
    """A real job maps it too, and its pages can be dropped, so it counts for nothing."""
    start = storage.data_ptr()
    files[start] = start + storage.nbytes()
    weakref.finalize(storage, files.pop, start, None)


def skips_copy(target: Tensor, source: Tensor) -> bool:
    """From the device. Any other layout goes through a copy there, which must be allocated."""
    is_direct = (target.dtype, target.shape) == (source.dtype, source.shape) and (
        (target.is_contiguous() and source.is_contiguous())
        or (target.stride() == source.stride() and is_dense(source))
    )
    return is_direct and target.is_cpu and is_large(target) and empty_out(target)


def is_dense(tensor: Tensor) -> bool:
    span = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape)):
        if size > 1 and stride != span:
            return False
        span *= size
    return True


def on_meta(value: Any) -> Any:
    if isinstance(value, Tensor):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    return [on_meta(item) for item in value] if isinstance(value, (list, tuple)) else value


def make_result(operator: Operator, given: dict[str, Any], run: Run) -> Any:
    try:
        twins = {name: on_meta(value) for name, value in given.items()}
        like = operator.overload(*[twins.pop(name) for name in operator.leading], **twins)
    except Exception:  # Its shape depends on values, or the call is wrong and should fail as it would.
        return run()
    if operator.name in SUMS and not is_large(like):
        return torch.zeros_like(like, device="cpu")
    if not is_large(like) or not shadows.is_float(like):
        return run()
    result = torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device="cpu")
    empty_out(result)
    return result


def follow(operator: Operator, given: dict[str, Any], run: Run) -> Any:
    """For an operator on the CPU."""
    large = [each for each in flatten(list(given.values())) if is_large(each)]
    if not large:
        return run()
    initialises = isinstance(given.get("self"), torch.nn.Parameter) and OVERWRITES.fullmatch(operator.name)
    if not initialises and not any(map(is_hollow, large)):
        return run()
    if not operator.written:
        return make_result(operator, given, run)
    targets = [each for each in flatten([given.get(name) for name in operator.written]) if is_large(each)]
    returns = operator.overload._schema.returns
    returns_target = len(returns) == len(operator.written) == 1
    if not targets or (returns and not returns_target) or not all(map(empty_out, targets)):
        return run()
    return targets[0] if returns else None
