"""Runs out of memory on a T4, and then ends in the way that its argument names."""

import os
import sys

import torch


def overfill(rank=0):
    layers = [torch.nn.Linear(4096, 4096) for _ in range(4)]
    model = torch.nn.Sequential(*layers).cuda()
    history = []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    while rank in map(int, os.environ.get("FAILING", str(rank)).split(",")):
        output = model(torch.empty(16384, 4096, device="cuda"))  # asks
        output.sum().backward()
        optimizer.step()
        history.append(output.detach())  # keeps


def meet_long_batch():
    layers = [torch.nn.TransformerEncoderLayer(512, 8, batch_first=True, dropout=0.0) for _ in range(3)]
    model = torch.nn.Sequential(torch.nn.Embedding(1000, 512).requires_grad_(False), *layers).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in 8, 8, 8, 1000:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(torch.zeros(batch, 512, dtype=torch.long).cuda()).sum()
        loss.backward()
        optimizer.step()


def catch_and(then):
    try:
        overfill()
    except torch.cuda.OutOfMemoryError:
        print("caught", flush=True)
    then()


def wrap():
    try:
        overfill()
    except torch.cuda.OutOfMemoryError as error:
        raise RuntimeError("training failed") from error


def fork(target=overfill):
    child = torch.multiprocessing.get_context("fork").Process(target=target)
    child.start()
    child.join()
    sys.exit(child.exitcode)


ENDINGS = {
    "dies": lambda: overfill(int(os.environ.get("RANK", 0))),
    "wraps": wrap,
    "long_batch": meet_long_batch,
    "forks": fork,
    "spawns": lambda: torch.multiprocessing.spawn(overfill, nprocs=2),
    "returns": lambda: catch_and(lambda: None),
    "exits": lambda: catch_and(lambda: sys.exit(3)),
    "quits": lambda: catch_and(lambda: os._exit(1)),
    "worker_exits": lambda: fork(lambda: catch_and(lambda: sys.exit(3))),
    "fails_otherwise": lambda: catch_and(lambda: 1 / 0),
}

if __name__ == "__main__":
    ENDINGS[sys.argv[1]]()
