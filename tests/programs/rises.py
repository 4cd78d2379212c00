"""Jobs whose memory rises: leaks, and what only looks like one. Usage: rises.py JOB"""

import collections
import random
import sys

import torch
import truth
from torch import nn
from wastes import FIXED, mlp, rows, train


def ever_larger_scratch():
    model, state = mlp(1), {}

    def loss_of(step):
        state.clear()
        state["scratch"] = rows(1024 * (step // 2 + 1))
        return model(rows(64)).sum()

    train(model, loss_of, 24)


def train_and_keep(depths_at, steps):
    """Keeps 16 MiB for each depth of calls that is given for a step."""
    model, kept = mlp(1), []

    def keep(depth):
        return keep(depth - 1) if depth else kept.append(rows(2048).cpu() if FIXED else rows(2048))

    def loss_of(step):
        for depth in depths_at(step):
            keep(depth)
        return model(rows(64)).sum()

    train(model, loss_of, steps)


def kept_by_many_callers():
    train_and_keep(lambda step: [0, 1 + step // 2], 16)


def kept_now_and_then():
    train_and_keep(lambda step: [0] * (step in (1, 2, 3, 8, 9, 10, 11)), 16)


def kept_at_first():
    train_and_keep(lambda step: [0] * (step < 8), 16)


def replay_buffer(maxlen=200, device="cuda"):
    model, buffer = mlp(2), collections.deque(maxlen=maxlen)
    train(model, lambda step: buffer.append(rows(256).to(device)) or model(buffer[-1].cuda()).sum(), 20)


def leak_beside_a_deque(device="cuda", log_type=list):
    model, buffer, log = mlp(1), collections.deque(maxlen=40), log_type()

    def loss_of(step):
        buffer.append(rows(1024).to(device))
        log.append(rows(128).to(device))
        return model(rows(64)).sum()

    train(model, loss_of, 20)


def leak_beside_a_deque_on_host():
    leak_beside_a_deque("cpu")


def huge_deque_beside_a_deque(device="cuda"):
    leak_beside_a_deque(device, lambda: collections.deque(maxlen=10**9))


def huge_deque_beside_a_deque_on_host():
    huge_deque_beside_a_deque("cpu")


def pool_replaced_at_random():
    model, pool, chance = mlp(1), [], random.Random(0)

    def loss_of(step):
        place = step if step < 30 else chance.randrange(30)
        pool[place : place + 1] = [rows(256)]
        return model(rows(64)).sum()

    train(model, loss_of, 80)


def unfrozen_in_turn():
    model = mlp(8).requires_grad_(False)
    optimizer = torch.optim.SGD(model.parameters())
    for layer in reversed([module for module in model if isinstance(module, nn.Linear)]):
        layer.requires_grad_(True)
        for _ in range(2):
            optimizer.zero_grad()
            model(rows(64)).sum().backward()
            optimizer.step()


def grown_in_stages():
    model = nn.Sequential(mlp(1))
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(6):
        model.append(mlp(1))
        optimizer.add_param_group({"params": model[-1].parameters()})
        train(model, lambda step: model(rows(64)).sum(), 3, optimizer)


def huge_replay_buffer():
    replay_buffer(maxlen=10**8)


def replay_buffer_on_host():
    replay_buffer(device="cpu")


def huge_replay_buffer_on_host():
    replay_buffer(maxlen=10**8, device="cpu")


try:
    globals()[sys.argv[1]]()
finally:
    truth.write()
