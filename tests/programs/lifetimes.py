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


def scoring_images():
    """Each convolution takes a workspace after its output."""
    model = nn.Sequential(*(nn.Conv2d(32, 32, 3, padding=1) for _ in range(8))).cuda()
    images = torch.ones(8, 32, 256, 256, device="cuda")
    with torch.set_grad_enabled(SETTING != "torch.no_grad()"):
        for _ in range(4):
            model(images).sum().item()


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


def side_call():
    model, batch, centre = mlp(4, 512), rows(8192, 512), 0
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(6):
        loss = model(batch).sum()
        with torch.set_grad_enabled(SETTING != "torch.no_grad()"):
            centre = centre + model(batch).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def state_carried_through_accumulation():
    cell, batch = nn.GRUCell(512, 512, device="cuda"), rows(2048, 512)
    cell.state = rows(2048, 512)
    for _ in range(8):
        for _ in range(8):
            cell.state = cell(batch, cell.state)
        loss = cell.state.sum()
        loss.backward(retain_graph=not SETTING)
        cell.state = stored(cell.state)
    torch.optim.SGD(cell.parameters()).step()


def convolutions(trains=True):
    layers = []
    for _ in range(4):
        layers += [nn.Conv2d(16, 16, 1), nn.BatchNorm2d(16), nn.ReLU(inplace=True), mlp(2, 256)]
    model, images = nn.Sequential(*layers).cuda(), torch.ones(32, 16, 256, 256, device="cuda")
    if trains:
        train(model, lambda step: model(images).sum())
    else:
        with torch.no_grad():
            model(images)


def convolutions_that_score():
    convolutions(trains=False)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    truth.write()
