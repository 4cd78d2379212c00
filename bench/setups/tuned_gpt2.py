"""GPT-2 small after steps 7 to 10 of rasbt/LLMs-from-scratch, ch05/10_llm-training-speed.

Usage: tuned_gpt2.py eager|compiled VOCABULARY BATCH. The figure is read after an epoch and a sample.
"""

from __future__ import annotations

import sys

import torch
import truth
from torch import Tensor, nn
from torch.nn import functional as F

WIDTH, HEADS, LAYERS, TOKENS, DROPOUT = 768, 12, 12, 1024, 0.1
MODE, VOCABULARY, BATCH = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=DROPOUT * self.training, is_causal=True)
        return self.out(mixed.transpose(1, 2).contiguous().flatten(2))


class Residual(nn.Sequential):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__(nn.LayerNorm(WIDTH), *layers, nn.Dropout(DROPOUT))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + x


def block() -> nn.Module:
    attention = Residual(Attention())
    return nn.Sequential(
        attention, Residual(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH))
    )


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(TOKENS, WIDTH)
        self.drop, self.body = nn.Dropout(DROPOUT), nn.Sequential(*(block() for _ in range(LAYERS)))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        words, places = self.words(tokens), self.places(torch.arange(tokens.shape[1], device="cuda"))
        x = self.drop(words + places)
        x = self.body(x)
        x = self.norm(x)
        return self.head(x)


def batch(rows: int, length: int) -> Tensor:
    return torch.zeros(rows, length, dtype=torch.long).cuda()


def loss() -> Tensor:
    tokens, targets = batch(BATCH, TOKENS), batch(BATCH, TOKENS)
    return F.cross_entropy(model(tokens).flatten(0, 1), targets.flatten())


torch.set_float32_matmul_precision("high")
eager = GPT().cuda().bfloat16()
model = torch.compile(eager) if MODE == "compiled" else eager
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for step in range(12):
    optimizer.zero_grad()
    kept = loss()
    kept.backward()
    optimizer.step()
    if step % 10 == 0:
        model.eval()
        with torch.no_grad():
            loss().item()
            loss().item()
        model.train()
# The sample's small tensors come from the cache, so it is spared two more compilations.
eager.eval()
with torch.no_grad():
    for length in range(4, 54):
        eager(batch(1, length))
truth.write(reserved=torch.cuda.memory_reserved())
