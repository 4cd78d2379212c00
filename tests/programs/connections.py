"""What NCCL takes of the card as a job uses it, in MiB."""

import ctypes
import os

import torch
import torch.distributed as dist
import truth

rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
torch.cuda.set_device(rank)
values, dealt = torch.empty(2, ranks, device="cuda")
nccl, address, taken = ctypes.CDLL(None), ctypes.c_void_p(), {}


def measure(name, work):
    before = torch.cuda.mem_get_info()[0]
    result = work()
    taken[name] = (before - torch.cuda.mem_get_info()[0]) / 2**20
    return result


def pass_on():
    sending, receiving = (
        dist.P2POp(dist.isend, values, (rank + 1) % ranks),
        dist.P2POp(dist.irecv, dealt, (rank - 1) % ranks),
    )
    return dist.batch_isend_irecv([sending, receiving])


alone = {"store": dist.HashStore(), "rank": 0, "world_size": 1} if ranks == 1 else {}
measure("start", lambda: dist.init_process_group("nccl", device_id=torch.device("cuda", rank), **alone))
group = measure("group", dist.new_group)
measure("broadcast", lambda: dist.broadcast(values, 0))
measure("all_reduce", lambda: dist.all_reduce(values))
measure("again", lambda: dist.all_reduce(values))
if ranks > 1:
    measure("pass_on", pass_on)
measure("all_to_all", lambda: dist.all_to_all_single(dealt, values))
measure("allocate", lambda: nccl.ncclMemAlloc(ctypes.byref(address), ctypes.c_size_t(5 << 20)))
measure("free", lambda: nccl.ncclMemFree(address))
measure("end", dist.destroy_process_group)
truth.write(rank=rank, taken=taken)
