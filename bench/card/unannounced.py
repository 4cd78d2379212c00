"""Under torchrun: the card's memory that is not PyTorch's, after each thing that may take some."""

from __future__ import annotations

import json
import os

import torch
from torch import distributed
from torch.nn import functional as F

RANK, RANKS = int(os.environ["LOCAL_RANK"]), int(os.environ["WORLD_SIZE"])


def note(stage: str) -> None:
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    reading = {"after": stage, "ranks": RANKS, "outside_pytorch": total - free - torch.cuda.memory_reserved()}
    with open(f"rank-{RANK}.jsonl", "a") as figures:
        print(json.dumps(reading), file=figures)


torch.cuda.set_device(RANK)
note("the context")
x = torch.ones(8, 64, 64, 64, dtype=torch.half, device="cuda", requires_grad=True)
note("a first kernel")
x @ x
note("a matmul")
F.conv2d(x, x[:, :, :3, :3]).sum().backward()
note("a convolution and its gradients")
F.scaled_dot_product_attention(x, x, x).sum().backward()
note("attention and its gradients")
torch.optim.AdamW([x]).step()
note("an optimizer's step")

data = torch.ones(RANKS << 22, device="cuda")
distributed.init_process_group("nccl", device_id=torch.device("cuda", RANK))
note("init_process_group")
for name in ("the first", "a second"):
    group = distributed.group.WORLD if name == "the first" else distributed.new_group()
    note(f"making {name} group")
    distributed.all_reduce(data, group=group)
    note(f"an all-reduce in {name} group")
    distributed.all_gather_into_tensor(data, data[: 1 << 22].clone(), group=group)
    note(f"an all-gather in {name} group")
    distributed.all_to_all_single(torch.empty_like(data), data, group=group)
    note(f"an all-to-all in {name} group")
distributed.destroy_process_group()
