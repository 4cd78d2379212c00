"""Usage: allocator.py SCENARIO. Each is a function here."""

import contextlib
import sys

import torch
import torch.distributed as dist
import truth
from threads_of_job import await_samples
from transformer import build_on_gpu

MIB = 1 << 20


def block(mebibytes):
    return torch.empty(mebibytes * MIB, dtype=torch.uint8, device="cuda")


def start_nccl():
    """Some releases connect at once, and others at first use, so both are on one line."""
    alone = {"store": dist.HashStore(), "rank": 0, "world_size": 1}
    dist.init_process_group("nccl", **alone), dist.all_reduce(torch.empty(0, device="cuda"))  # its buffers


def segments():
    return [
        [s["address"], s["total_size"], s["allocated_size"], s["segment_pool_id"] != (0, 0)]
        for s in torch.cuda.memory_snapshot()
    ]


def flat_buffer():
    """8 B parameters, with fp32 masters and one flat buffer of gradients, as ZeRO has."""
    model = build_on_gpu(4096, 40, torch.bfloat16, recompute=True)
    weights = list(model.parameters())
    master = torch.empty(sum(p.numel() for p in weights), device="cuda", requires_grad=True)
    optimizer = torch.optim.AdamW([master], fused=True)
    try:
        model(torch.zeros(2, 4096, 4096, dtype=torch.bfloat16).cuda()).mean().backward()
        flat = torch.cat([p.grad.flatten() for p in weights])
        master.grad = flat.float()  # the flat buffer
        optimizer.step()
    finally:
        truth.write(parameters=master.numel(), used=truth.used_on_card(), free=torch.cuda.mem_get_info()[0])


def large_activation():
    """It is the size of the parameters only by chance."""
    model = torch.nn.Linear(8192, 8192, bias=False, device="cuda")
    model(torch.zeros(8192, 8192, device="cuda"))


def fragmented():
    """Each small tensor pins a segment that a large one left."""
    pins = []
    for _ in range(4):
        block(200)
        pins.append(torch.empty(20 * MIB, dtype=torch.uint8, device="cuda"))  # the pin
        pins.append(block(180))
    del pins[1::2]
    try:
        block(400)
    finally:
        reserved = torch.cuda.memory_reserved()
        truth.write(segments=segments(), reserved=reserved, cache=reserved - torch.cuda.memory_allocated())


def caught():
    model = torch.nn.Linear(1024, 1024, device="cuda")
    for batch in (1 << 26, 1 << 25, 8):
        with contextlib.suppress(torch.cuda.OutOfMemoryError):
            model(torch.zeros(batch, 1024, device="cuda")).sum().backward()


def capped():
    torch.cuda.set_per_process_memory_fraction(0.01)
    block(2048)


def starved_library():
    kept = block(torch.cuda.mem_get_info()[0] // MIB - 32)
    del kept
    small = block(30)
    start_nccl()
    return small


def with_nccl():
    model = torch.nn.Linear(1024, 1024, device="cuda")
    pinned = torch.empty(8 * MIB, dtype=torch.uint8, pin_memory=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for step in range(3):
        model(torch.zeros(8, 1024, device="cuda")).sum().backward()
        if step == 1:
            before = truth.used_on_card()
            start_nccl()
            nccl = truth.used_on_card() - before
        optimizer.step()
    truth.write(nccl=nccl, pinned=pinned.nbytes, used=truth.used_on_card())
    truth.await_collectives()  # PyTorch 2.1 aborts if its watchdog still holds one at exit.


def graph():
    model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, bias=False) for _ in range(3))).cuda()
    batch = torch.zeros(2048, 4096, device="cuda")
    captured = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(captured):
        output = model(batch)
    for _ in range(3):
        captured.replay()
    truth.write(segments=segments(), used=truth.used_on_card())
    return output, captured, model, batch


def slow_capture():
    """It lasts until memtrace's sampler has looked in."""
    first = block(64)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        second = first + 1
        await_samples("memtrace", 3)
        del second
    captured.replay()
    print("replayed")


def profiled():
    kept = [block(40)]
    with torch.profiler.profile(profile_memory=True) as profile:
        kept.append(block(60).fill_(1))
        torch.cuda.synchronize()
    kept.append(block(100))
    events = profile.events()
    kernels = sum(event.device_type == torch.autograd.DeviceType.CUDA for event in events)
    truth.write(profiled=truth.profiled_bytes(events), kernels=kernels)
    return kept


def briefly_uncached():
    first = block(64)
    torch.cuda.memory.caching_allocator_enable(False)
    direct = block(200)
    torch.cuda.memory.caching_allocator_enable(True)
    return first, direct, block(32)


def ranges():
    with torch.profiler.record_function("build"):
        model = torch.nn.Linear(2048, 2048, bias=False).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for step in (1, 2, 3):
        with torch.cuda.nvtx.range("train"):
            model(torch.zeros(8, 2048).cuda()).sum().backward()
            with torch.profiler.record_function("inspect"):
                kept = block(100 * step)
            del kept
            optimizer.step()
    return model


result = globals()[sys.argv[1]]()
