"""What the ranks that do not run would answer: each is taken to have what this one has."""

from __future__ import annotations

import functools
import inspect
import pickle
import sys
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from memtrace_vgpu import densities, dispatch, shadows
from memtrace_vgpu.evaluation import flatten
from memtrace_vgpu.fit import status

SUM = 0  # as ReduceOp numbers it

libraries: list[Any] = []  # A library's kernels last as long as it does.
last_sent: dict[tuple[Any, int], Tensor] = {}  # by type and number of elements
last_objects: list[Any] = []


def value_of(tensor: Tensor) -> Tensor | None:
    if not tensor.is_cuda:
        return tensor.detach() if tensor.layout == torch.strided and shadows.is_small(tensor) else None
    return shadows.value_of(tensor) if shadows.is_small(tensor) and shadows.is_known(tensor) else None


def deliver(target: Tensor, value: Tensor | None, source: Tensor | None = None) -> None:
    """The value is repeated or cut to fill the target, as a gather or a scatter does."""
    if value is None or value.numel() == 0 or not shadows.is_small(target):
        if target.is_cuda:
            shadows.forget(target)
            densities.forget(target)
        return
    flat = value.reshape(-1)
    whole = flat.repeat(-(-target.numel() // flat.numel()))[: target.numel()].reshape(target.shape)
    if target.is_cuda:
        shadows.remember(target, whole, source is None or (source.is_cuda and shadows.is_guess(source)))
    else:
        target.detach().copy_(whole)


def pairs_of(name: str, given: dict[str, Any]) -> list[tuple[Tensor, Tensor]]:
    """Each tensor that the collective writes, and the one of this rank's that stands for what arrives."""

    def tensors(is_output: bool) -> list[Tensor]:
        chosen = [value for key, value in given.items() if key.startswith("output") == is_output]
        return [leaf for leaf in flatten(chosen) if isinstance(leaf, Tensor)]

    sources, targets = tensors(False), tensors(True)
    if not any(key.startswith("output") for key in given):
        return list(zip(sources, sources))
    if not sources:
        return []
    if "coalesced" in name or name == "alltoall_":
        return [(target, sources[place % len(sources)]) for place, target in enumerate(targets)]
    return [(target, sources[0]) for target in targets]


def answer(name: str, given: dict[str, Any], ranks: int) -> None:
    reduction = given.get("reduce_op")
    is_sum = reduction is not None and (not hasattr(reduction, "op") or reduction.op() == SUM)
    for target, source in pairs_of(name, given):
        if name == "send":
            if (value := value_of(source)) is not None:
                last_sent[source.dtype, source.numel()] = value.clone()
        elif name.startswith("recv"):
            deliver(target, last_sent.get((target.dtype, target.numel())))
        elif is_sum or target is not source:
            value = value_of(source)
            scales = is_sum and value is not None and value.dtype != torch.bool
            deliver(target, value * ranks if scales and value is not None else value, source)


def without_backend(overload: Any, given: dict[str, Any]) -> Any:
    """What the operator returns: its first argument, or a finished piece of work, or both."""
    first = next(iter(given.values()))
    future: Any = torch.futures.Future()
    future.set_result(flatten(first))
    work = torch._C._distributed_c10d._create_work_from_future(future).boxed()
    return (first, work) if len(overload._schema.returns) == 2 else work


def make_kernel(name: str, overload: Any) -> Any:
    names = [each.name for each in overload._schema.arguments]

    def kernel(below: Any, *arguments: Any, **options: Any) -> Any:
        given = dict(zip(names, arguments), **options)
        device = below.highestPriorityTypeId()
        if device not in (dispatch.Key.CPU, dispatch.Key.CUDA):
            return dispatch.redispatch(overload, below, *arguments, **options)
        group = dist.ProcessGroup.unbox(given["process_group"])
        backend = group._get_backend(torch.device(device.name.lower()))
        with torch._C.DisableTorchFunction():
            if name == "send" or name.startswith("recv"):
                status.tell("stages")
            if backend.name() == "gloo":
                result = without_backend(overload, given)
            else:
                result = dispatch.redispatch(overload, below, *arguments, **options)
            answer(name, given, group.size())
        return result

    return kernel


def gather_objects(given: dict[str, Any]) -> None:
    """Thousands of copies would otherwise pass through the device one by one."""
    group = given.get("group")
    device = dist.distributed_c10d._get_object_coll_device(group)
    size = torch.zeros(dist.get_world_size(group), dtype=torch.long, device=device)
    dist.all_gather_into_tensor(size, size[:1], group)  # NCCL connects as it would have.
    pickled = pickle.dumps(given["obj"])
    given["object_list"][: len(size)] = [pickle.loads(pickled) for _ in range(len(size))]


def send_objects(given: dict[str, Any]) -> None:
    last_objects[:] = given["object_list"]


def reply_to(sent: Any) -> Any:
    """A stage of PyTorch's pipelines describes its outputs, and expects the same of their gradients."""
    if type(sent).__name__ != "_StageForwardMeta":
        return sent
    gradients = tuple(each if each.requires_grad else None for each in sent.forward_metas)
    return sys.modules[type(sent).__module__]._StageBackwardMeta(gradients)


def receive_objects(given: dict[str, Any]) -> None:
    status.tell("stages")
    for place, each in zip(range(len(given["object_list"])), last_objects):
        given["object_list"][place] = reply_to(each)


def is_from_another(given: dict[str, Any]) -> bool:
    return bool(given.get("src") or given.get("group_src"))


def replace(name: str, stand_in: Any, applies: Any = lambda _: True) -> None:
    real = getattr(dist, name, None)
    if not real:
        return

    @functools.wraps(real)
    def call(*arguments: Any, **options: Any) -> Any:
        given = inspect.signature(real).bind(*arguments, **options).arguments
        is_member = given.get("group") != dist.GroupMember.NON_GROUP_MEMBER
        return stand_in(given) if is_member and applies(given) else real(*arguments, **options)

    for module in dist, dist.distributed_c10d:
        setattr(module, name, call)


def install() -> None:
    libraries.append(torch.library.Library("c10d", "IMPL"))
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, name = qualified.split("::")
        if namespace == "c10d" and "barrier" not in name and "." not in name:
            overload = getattr(torch.ops.c10d, name).default
            if any(each.name == "process_group" for each in overload._schema.arguments):
                dispatch.register(libraries[0], name, make_kernel(name, overload))
    if hasattr(dist.distributed_c10d, "_get_object_coll_device"):
        replace("all_gather_object", gather_objects)
    replace("send_object_list", send_objects)
    replace("recv_object_list", receive_objects)
    # What only another rank knows cannot be made up, so the list stays as it is.
    replace("broadcast_object_list", lambda _: None, is_from_another)
