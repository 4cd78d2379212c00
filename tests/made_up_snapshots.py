"""Snapshots as PyTorch 2.1 lays them out: no times, settings, annotations or addresses of blocks."""

from __future__ import annotations

from typing import Any

MIB = 1 << 20
TORCH = "/env/lib/python3.10/site-packages/torch"
Record = dict[str, Any]


def frame(file: str, name: str, line: int = 1) -> Record:
    return {"filename": file, "line": line, "name": name}


def at_line(line: int, *inner: Record) -> list[Record]:
    return [*inner, frame("/work/train.py", "<module>", line)]


MALLOC = frame("CUDACachingAllocator.cpp", "c10::cuda::CUDACachingAllocator::Native::malloc(int)", 0)
LOADING = at_line(10, MALLOC, frame(f"{TORCH}/nn/modules/module.py", "_apply"))
FORWARD = at_line(
    20, MALLOC, frame("/work/model.py", "forward", 7), frame(f"{TORCH}/nn/modules/module.py", "_call_impl")
)
CALLING_BACKWARD = at_line(21, MALLOC, frame(f"{TORCH}/autograd/__init__.py", "backward"))
BACKWARD = [
    MALLOC,
    frame("??", "torch::autograd::generated::MmBackward0::apply(std::vector<at::Tensor>&&)", 0),
    frame("??", "torch::autograd::Engine::evaluate_function(std::shared_ptr<GraphTask>&)", 0),
]
STEP = [frame(f"{TORCH}/optim/adamw.py", "step"), frame(f"{TORCH}/optim/optimizer.py", "wrapper")]
MAKING_STATE = at_line(22, MALLOC, frame(f"{TORCH}/optim/adamw.py", "_init_group"), *STEP)
UPDATING = at_line(22, MALLOC, frame(f"{TORCH}/optim/adamw.py", "_multi_tensor_adamw"), *STEP)


class Device:
    """Each block has a segment of its own, which is released when the block is freed."""

    def __init__(self, index: int = 0) -> None:
        self.index, self.next_address = index, (0x7F00 + index) << 32
        self.history: list[Record] = []
        self.live: dict[int, Record] = {}

    def note(self, action: str, address: int, size: int, frames: list[Record]) -> None:
        self.history.append({"action": action, "addr": address, "size": size, "stream": 0, "frames": frames})

    def allocate(self, size: int, frames: list[Record], block_size: int = 0) -> int:
        address, total = self.next_address, block_size or size
        self.next_address += total
        self.note("segment_alloc", address, total, frames)
        self.note("alloc", address, size, frames)
        self.live[address] = {
            **{"device": self.index, "address": address, "total_size": total, "stream": 0},
            **{"segment_pool_id": (0, 0), "is_expandable": False, "frames": frames},
            "blocks": [
                {"size": total, "requested_size": size, "state": "active_allocated", "frames": frames}
            ],
        }
        return address

    def free(self, address: int, frames: list[Record]) -> None:
        segment = self.live.pop(address)
        for action in ("free_requested", "free_completed"):
            self.note(action, address, segment["blocks"][0]["requested_size"], frames)
        self.note("segment_free", address, segment["total_size"], frames)

    def run_out(self, size: int, free: int, frames: list[Record]) -> None:
        self.history.append(
            {"action": "oom", "device_free": free, "size": size, "stream": 0, "frames": frames}
        )


def training(steps: int, activations: int = 100 * MIB, scratch: int = 20 * MIB, index: int = 0) -> Device:
    """With 20 MiB of trained weights, 30 MiB of frozen ones, and AdamW."""
    device = Device(index)
    for size in (20, 30):
        device.allocate(size * MIB, LOADING)
    for step in range(steps):
        saved = device.allocate(activations, FORWARD)
        seed = device.allocate(512, CALLING_BACKWARD)
        gradient = device.allocate(20 * MIB, BACKWARD)
        device.free(saved, BACKWARD)
        device.free(seed, at_line(21))
        for _ in range(2 * (step == 0)):
            device.allocate(20 * MIB, MAKING_STATE)
        device.free(device.allocate(scratch, UPDATING), at_line(22, *STEP))
        device.free(gradient, at_line(23))
    return device


def snapshot_of(*devices: Device) -> Record:
    histories = {device.index: device.history for device in devices}
    return {
        "segments": [segment for device in devices for segment in device.live.values()],
        "device_traces": [histories.get(index, []) for index in range(max(histories) + 1)],
    }
