"""The unfused network of PyTorch's tutorial "Fusing Convolution and Batch Norm using Custom Function"."""

from __future__ import annotations

import torch
import truth
from torch import nn
from torch.nn import functional as F

BATCH = 2048


def convolution(inputs: int, outputs: int) -> list[nn.Module]:
    norm = nn.BatchNorm2d(outputs, affine=False, track_running_stats=False)
    return [nn.Conv2d(inputs, outputs, 3, bias=False), norm, nn.ReLU(inplace=True)]


features = [*convolution(1, 32), *convolution(32, 64), nn.MaxPool2d(2), nn.ReLU(inplace=True), nn.Flatten()]
classifier = [nn.Linear(9216, 128), nn.Dropout(), nn.ReLU(inplace=True), nn.Linear(128, 10), nn.LogSoftmax(1)]
model = nn.Sequential(*features, *classifier).cuda()
optimizer = torch.optim.Adadelta(model.parameters())
for _ in range(3):
    images, labels = torch.zeros(BATCH, 1, 28, 28).cuda(), torch.zeros(BATCH, dtype=torch.long).cuda()
    optimizer.zero_grad()
    F.nll_loss(model(images), labels).backward()
    optimizer.step()
truth.write()
