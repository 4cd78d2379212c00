"""Usage, as rank 0: lone_rank.py [eager]. Checks what collectives give if every rank is like this one."""

import os
import sys

import torch
import torch.distributed as dist

ranks = int(os.environ["WORLD_SIZE"])
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl", **{"device_id": torch.device("cuda", 0)} if "eager" in sys.argv else {})
assert (dist.get_rank(), dist.get_world_size(), dist.get_backend()) == (0, ranks, "nccl")
side = dist.new_group(backend="gloo")
dist.monitored_barrier(side)
for group, device in (None, "cuda"), (side, "cpu"):
    dist.barrier(group)
    total, most = torch.tensor([3], device=device), torch.tensor([3], device=device)
    dist.all_reduce(total, group=group)
    dist.all_reduce(most, dist.ReduceOp.MAX, group, async_op=True).wait()
    assert (total.item(), most.item()) == (3 * ranks, 3)
    parts = [torch.zeros_like(most) for _ in range(ranks)]
    dist.all_gather(parts, most, group)
    assert torch.cat(parts).tolist() == [3] * ranks
    gathered, at_root, told = [None] * ranks, [None] * ranks, ["seed"]
    dist.all_gather_object(gathered, {"loss": 1}, group)
    dist.gather_object("name", at_root, group=group)
    dist.broadcast_object_list(told, group=group)
    assert (gathered, at_root, told) == ([{"loss": 1}] * ranks, ["name"] * ranks, ["seed"])
mesh = dist.device_mesh.init_device_mesh("cuda", (ranks // 2, 2))
count = torch.ones(1, device="cuda")
dist.all_reduce(count, group=mesh.get_group(1))
assert count.item() == 2
dist.destroy_process_group()
