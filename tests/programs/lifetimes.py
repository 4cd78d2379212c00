"""Jobs whose cure leaves tensors that a careless prediction would free. Usage: lifetimes.py JOB [SETTING]

The setting is the one that the advice gives, and the job applies just that."""

import sys

import torch
import truth
from torch import nn
from wastes import mlp, rows, train

SETTING = "".join(sys.argv[2:])


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.inner = nn.LayerNorm(512), mlp(2, 512)

    def forward(self, x):
        return x + self.inner(self.norm(x))


def stored(tensor):
    return {"": lambda: tensor, ".detach()": tensor.detach, ".detach().cpu()": tensor.detach().cpu}[SETTING]()


def teacher(blocks=None):
    large, small = blocks or mlp(8, 512), nn.Linear(512, 8, device="cuda")
    large.requires_grad_(SETTING != "requires_grad_(False)")
    batch = rows(16384, 512)
    train(small, lambda step: (large(batch)[:, :8] - small(batch)).sum())


def residual_teacher():
    teacher(nn.Sequential(*(Residual() for _ in range(3))).cuda())


def scoring():
    model, batch = nn.Sequential(*(Residual() for _ in range(3))).cuda(), rows(16384, 512)
    with torch.set_grad_enabled(SETTING != "torch.no_grad()"):
        for _ in range(4):
            model(batch).sum().item()


def named_and_kept():
    model, batch, kept = mlp(1, 512), rows(8192, 512), []
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(10):
        model(torch.empty(16384, 512).cuda()).sum().backward()
        optimizer.step()
        with torch.no_grad():
            prediction = model(batch)
        kept.append(stored(prediction))


def named_and_kept_with_graph():
    model, batch, kept = mlp(3, 512), rows(8192, 512), []
    for _ in range(12):
        prediction = model(batch)
        kept.append(stored(prediction))


def kept_with_graph(part=slice(None)):
    model, batch, kept = mlp(2, 512), rows(8192, 512), []

    def loss_of(step):
        kept.append(stored(model(batch)[part]))
        return model(rows(16384, 512)).sum()

    train(model, loss_of, 12)


def slice_kept_with_graph():
    kept_with_graph(slice(16))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    truth.write()
