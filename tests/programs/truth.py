"""PyTorch's own account of a run, written where the test harness looks for it."""

import contextlib
import ctypes
import json
import os
from uuid import UUID

import torch


def size(tensors):
    local = (t.to_local() if hasattr(t, "to_local") else t for t in tensors)
    return sum(t.nbytes for t in local if t.is_cuda)


def holdings(model, optimizer):
    return {
        "weights_trainable": size(p for p in model.parameters() if p.requires_grad),
        "weights_frozen": size(p for p in model.parameters() if not p.requires_grad),
        "optimizer_state": size(
            t for s in optimizer.state.values() for t in s.values() if torch.is_tensor(t)
        ),
    }


def used_on_card():
    """What nvidia-smi shows for this process."""
    nvml, card = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    identity = ctypes.create_string_buffer(16)
    assert ctypes.CDLL("libcuda.so.1").cuDeviceGetUuid_v2(identity, torch.cuda.current_device()) == 0
    uuid = UUID(bytes=identity.raw)
    count, rows = ctypes.c_uint(64), (ctypes.c_uint64 * 2 * 64)()
    assert (
        nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}".encode(), ctypes.byref(card)) == 0
    )
    assert nvml.nvmlDeviceGetComputeRunningProcesses(card, ctypes.byref(count), rows) == 0
    return {pid & 0xFFFFFFFF: used for pid, used in rows[: count.value]}[os.getpid()]


def profiled_bytes(events):
    """Older releases say cuda for device."""
    names = ("self_device_memory_usage", "self_cuda_memory_usage")
    return sum(next(getattr(event, name) for name in names if hasattr(event, name)) for event in events)


def await_collectives():
    """NCCL's watchdog holds each collective's tensors, such as DDP's first bucket, until it next looks."""
    with contextlib.suppress(RuntimeError):  # The backend of PyTorch 2.16 has no such wait.
        torch.distributed.group.WORLD._wait_for_pending_works()


def renew_autograd():
    """After a fork PyTorch rebuilds its engine at first use, with no lock, so two threads may both do it."""
    torch.autograd.Variable._execution_engine.is_checkpoint_valid()


def is_told_to_stop(step):
    """For a job that trains until the file `stop` exists, and makes `ready` once it is under way."""
    if step == 2:
        open("ready", "w").close()
    told = torch.tensor([int(os.path.exists("stop"))])
    if torch.distributed.is_initialized():
        told = told.cuda()
        torch.distributed.all_reduce(told)
    return told.item() > 0


def write(**facts):
    facts.setdefault("rank", int(os.environ.get("RANK", "0")))
    if torch.cuda.is_initialized():
        facts.update(
            allocations=torch.cuda.memory_stats()["allocation.all.allocated"],
            max_allocated=torch.cuda.max_memory_allocated(),
            max_reserved=torch.cuda.max_memory_reserved(),
        )
    with open(os.environ["TRUTH"], "a") as out:
        out.write(json.dumps(facts) + "\n")
