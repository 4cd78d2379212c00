"""Puts a Python kernel just above the device's own, for each operator that may matter to a small value.

The dispatch key BackendSelect is on in every thread, lies below autograd, autocast and all modes, and is
empty for operators that take a tensor. So nothing that decides an allocation or a compiler's graph can tell
that it is in use.
"""

from __future__ import annotations

import re
import threading
from typing import Any

import torch
from torch import Tensor

from memtrace_vgpu import dispatch, guesses, hollow, reads
from memtrace_vgpu.evaluation import Operator

# Operators whose results decide no branch, or are not values at all.
LEFT_ALONE = re.compile(
    "_?(scaled_|flash_|efficient_|cudnn|miopen|sparse|nested|fft|linalg_(?!vector_norm)"
    "|native_|batch_norm|fused_rms|triton)|(?!unfold_backward).*(conv|pool|upsample|backward|attention|grouped_mm|_pad[123]d)"
    "|empty|resize|set_|is_|record_stream|_?to_"
)

SPECIAL = {
    "_local_scalar_dense": reads.read_scalar,
    "copy_": reads.copy,
    "equal": reads.compare,
    "nonzero": reads.find_nonzero,
    "_unique2": reads.find_unique,
    "unique_consecutive": reads.find_unique,
    "unique_dim": reads.find_unique,
}

# These wrap their number in a tensor on the device, which PyTorch cannot hand to a Python kernel further in.
TENSOR_VARIANTS = {
    "bucketize.Scalar": "Tensor",
    "isin.Scalar_Tensor": "Tensor_Tensor",
    "pow.Scalar": "Tensor_Tensor",
    "searchsorted.Scalar": "Tensor",
}
TENSOR_VARIANTS |= {f"{name}_out": f"{variant}_out" for name, variant in TENSOR_VARIANTS.items()}

libraries: list[Any] = []  # A library's kernels last as long as it does.
installing = threading.Lock()


def as_tensor(number: Any, others: list[Any]) -> Tensor:
    """PyTorch hands a kernel the 2 of x * 2 as a number, but takes back a tensor. It must promote no type."""
    other = next((each for each in others if isinstance(each, Tensor)), None)
    is_exact_anyway = (
        isinstance(number, float) and other is not None and other.dim() > 0 and other.is_floating_point()
    )
    dtype = torch.float64 if is_exact_anyway else torch.result_type(1 if other is None else other, number)
    return torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else None, device="cpu").to(
        dtype
    )


def make_kernel(overload: Any, handle: Any) -> Any:
    operator = Operator(overload)
    tensor_names = [
        each.name for each in overload._schema.arguments if isinstance(each.type, torch.TensorType)
    ]
    positional = [each.name for each in overload._schema.arguments if not each.kwarg_only]

    def kernel(below: Any, *arguments: Any, **options: Any) -> Any:
        given = dict(zip(positional, arguments), **options)
        with torch._C.DisableTorchFunction():
            for name in tensor_names:
                if isinstance(given.get(name), (int, float, complex)):
                    given[name] = as_tensor(given[name], list(given.values()))

            def run() -> Any:
                return dispatch.redispatch(
                    overload, below, *[given[name] for name in positional[: len(arguments)]], **options
                )

            device = below.highestPriorityTypeId()
            if device == torch._C.DispatchKey.CPU and hollow.is_on:
                return hollow.follow(operator, given, run)
            if device != torch._C.DispatchKey.CUDA:
                return run()
            if not guesses.said:
                guesses.said.add(None)
                guesses.say(guesses.FOLLOWS_VALUES)
            return handle(operator, given, run)

    return kernel


def make_detour(overload: Any, variant: Any) -> Any:
    """Puts the number on the device itself, as a plain tensor."""

    def kernel(below: Any, *arguments: Any, **options: Any) -> Any:
        with torch._C.DisableTorchFunction():
            if below.highestPriorityTypeId() != torch._C.DispatchKey.CUDA:
                return dispatch.redispatch(overload, below, *arguments, **options)
            given = list(arguments)
            index = int(isinstance(given[0], Tensor))
            other = given[1 - index]
            given[index] = other.new_full((), given[index], dtype=as_tensor(given[index], [other]).dtype)
            return variant(*given, **options)

    return kernel


def handler_of(qualified: str) -> Any:
    namespace, name = qualified.split("::")
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    reaches_device = has_kernel(qualified, "CUDA") or name in SPECIAL
    if namespace not in ("aten", "c10d") or has_kernel(qualified, "BackendSelect") or not reaches_device:
        return None
    if namespace == "c10d":
        return None if "barrier" in name else reads.communicate
    return SPECIAL.get(name) or (None if LEFT_ALONE.match(name) else Operator.follow)


def install() -> None:
    with installing:
        if not libraries:
            register_all()


def register_all() -> None:
    by_namespace = {namespace: torch.library.Library(namespace, "IMPL") for namespace in ("aten", "c10d")}
    libraries.extend(by_namespace.values())
    for qualified in torch._C._dispatch_get_all_op_names():
        handle = handler_of(qualified)
        if not handle:
            continue
        namespace, name = qualified.split("::")
        packet, _, variant = name.partition(".")
        overloads = getattr(getattr(torch.ops, namespace), packet)
        overload = getattr(overloads, variant or "default")
        if name in TENSOR_VARIANTS:
            detour = make_detour(overload, getattr(overloads, TENSOR_VARIANTS[name]))
            dispatch.register(by_namespace[namespace], name, detour)
        elif not overload.is_view:
            dispatch.register(by_namespace[namespace], name, make_kernel(overload, handle))
