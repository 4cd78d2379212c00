"""The small job that `memtrace doctor` examines. Usage: self_test.py TASK FACTS MEMTRACE RUN

Each task writes to FACTS what the job knows of itself, from sources other than memtrace.
"""

from __future__ import annotations

import ctypes
import json
import os
import platform
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

MIB = 1 << 20
STEPS, WIDTH = 3, 2048

# Sizes that nothing else asks for.
BLOCK, SECOND_BLOCK, PINNED = 38 * MIB, 46 * MIB, 256 * MIB

kept: list[Any] = []


def mapped_files() -> list[str]:
    return [
        line.split(maxsplit=5)[-1]
        for line in Path("/proc/self/maps").read_text(errors="replace").splitlines()
    ]


def describe() -> dict[str, Any]:
    is_usual = platform.python_implementation() == "CPython" and not sysconfig.get_config_var(
        "Py_GIL_DISABLED"
    )
    facts = {"python": platform.python_version(), "executable": sys.executable, "is_usual": int(is_usual)}
    try:
        import torch
    except Exception as error:
        return {**facts, "torch_error": str(error)}
    cupti = next((path for path in mapped_files() if os.path.basename(path).startswith("libcupti")), None)
    sees_gpu = int(torch.cuda.is_available())
    return {
        **facts,
        "torch": torch.__version__,
        "cuda": torch.version.cuda,
        "cupti": cupti,
        "sees_gpu": sees_gpu,
    }


def training() -> tuple[Any, Any, Callable[[], None]]:
    import torch

    layers = (torch.nn.Linear(WIDTH, WIDTH) if i % 2 == 0 else torch.nn.GELU() for i in range(8))
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        model(torch.zeros(WIDTH, WIDTH).cuda()).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return model, optimizer, step


def ask_driver_for(size: int, device: int) -> int:
    import torch

    with torch.cuda.device(device):
        kept.append(torch.zeros(1, device="cuda"))  # It makes the device's context current.
        status = ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(
            ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size)
        )
    if status != 0:
        raise RuntimeError(f"cuMemAlloc failed with error {status}")
    return size


def launch() -> dict[str, Any]:
    import torch

    counter, times = torch.zeros(1, device="cuda"), []
    for _ in range(20):
        start = time.perf_counter_ns()
        for _ in range(500):
            counter.add_(1)
        times.append((time.perf_counter_ns() - start) // 500)
        torch.cuda.synchronize()
    return {"launch_ns": min(times)}


def used_on_card() -> int | None:
    """On the first GPU, as nvidia-smi has it for this pid."""
    driver, uuid, card = ctypes.CDLL("libcuda.so.1"), (ctypes.c_ubyte * 16)(), ctypes.c_void_p()
    count, rows = ctypes.c_uint(256), (ctypes.c_uint64 * 2 * 256)()
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        driver.cuDeviceGetUuid_v2(uuid, 0)
        digits = bytes(uuid).hex()
        name = "-".join(["GPU", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])
        if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByUUID(name.encode(), ctypes.byref(card)):
            return None
        if nvml.nvmlDeviceGetComputeRunningProcesses(card, ctypes.byref(count), rows):
            return None
    except (OSError, AttributeError):
        return None
    return next(
        (used for pid, used in rows[: count.value] if pid & 0xFFFFFFFF == os.getpid() and used < 1 << 62),
        None,
    )


def resident() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return sum(int(line.split()[1]) << 10 for line in lines if line.startswith(("RssAnon", "RssShmem")))


def pin() -> dict[str, Any]:
    import torch

    before = resident()
    kept.append(torch.empty(PINNED, dtype=torch.uint8, pin_memory=True).fill_(1))
    is_counted = resident() - before > PINNED // 2
    return {"pinned": PINNED, "resident": resident() + (0 if is_counted else PINNED)}


def train() -> dict[str, Any]:
    import torch

    model, optimizer, step = training()
    kept.append(step)
    for _ in range(STEPS):
        step()
    facts = {"steps": STEPS, "block": ask_driver_for(BLOCK, 0), **launch()}
    if torch.cuda.device_count() > 1:
        facts["second_block"] = ask_driver_for(SECOND_BLOCK, 1)
    facts |= pin()
    time.sleep(0.5)  # For a sample of things as they now stay.
    state = [value for each in optimizer.state.values() for value in each.values() if value.is_cuda]
    return facts | {
        "allocations": torch.cuda.memory_stats()["allocation.all.allocated"],
        "max_allocated": torch.cuda.max_memory_allocated(),
        "max_reserved": torch.cuda.max_memory_reserved(),
        "weights": sum(weight.nbytes for weight in model.parameters()),
        "optimizer_state": sum(value.nbytes for value in state),
        "nvml": used_on_card(),
        "maps_device": int(
            any(
                sign in path for path in mapped_files() for sign in ("/dev/nvidia", "/dev/dxg", "vgpu-device")
            )
        ),
    }


def attach() -> dict[str, Any]:
    """Starts again dormant, and has itself attached to while it trains."""
    memtrace, run = sys.argv[3:5]
    if not os.environ.get("MEMTRACE_DORMANT"):
        os.execv(memtrace, [memtrace, "run", "--dormant", "--", sys.executable, *sys.argv])
    step = training()[2]
    step()
    block = None
    with subprocess.Popen(
        [memtrace, "attach", "--pid", str(os.getpid()), "-o", run, "--duration", "2"]
    ) as command:
        began = None
        while command.poll() is None:
            step()
            began = began or (time.monotonic() if any(Path(run).glob("*.mtrace")) else None)
            if began and not block and time.monotonic() > began + 1:
                block = ask_driver_for(BLOCK, 0)
    step()
    if command.returncode != 0:
        sys.exit(command.returncode)
    return {"block": block}


def reduce_on(rank: int, meeting: str) -> None:
    import torch

    torch.cuda.set_device(rank)
    kept.append(torch.ones(MIB, device="cuda"))
    torch.distributed.init_process_group("nccl", init_method=f"file://{meeting}", rank=rank, world_size=2)
    torch.distributed.all_reduce(kept[-1])
    torch.cuda.synchronize()
    time.sleep(0.5)
    os._exit(0)  # With the buffers still there, for the end of the trace.


def collective() -> dict[str, Any]:
    import torch

    meeting = Path(f"{sys.argv[2]}.meeting")
    try:
        torch.multiprocessing.spawn(reduce_on, (str(meeting),), nprocs=2)
    finally:
        meeting.unlink(missing_ok=True)
    return {}


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (describe, train, launch, attach, collective)}
    Path(sys.argv[2]).write_text(json.dumps(tasks[sys.argv[1]]()))
