"""Llama 3 8B as torchtitan trained it in its issue 929: FSDP2 on 8 GPUs, 8192 tokens, selective
checkpointing, each block compiled, and expandable segments. One rank runs, on a fake process group."""

from __future__ import annotations

import collections
import os
from typing import Any

import torch
import truth
from torch import Tensor, distributed, nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils.checkpoint import CheckpointPolicy, create_selective_checkpoint_contexts

WIDTH, INNER, HEAD, KEY_HEADS, LAYERS, TOKENS, VOCABULARY, RANKS = 4096, 14336, 128, 8, 32, 8192, 128256, 8


def linear(inputs: int, outputs: int) -> nn.Module:
    return nn.Linear(inputs, outputs, bias=False)


def rotated(x: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(3, (-1, 2)))
    return torch.view_as_real(pairs * turns[None, :, None]).flatten(3).type_as(x)


def for_each_query(x: Tensor) -> Tensor:
    return x.unsqueeze(3).expand(-1, -1, -1, WIDTH // HEAD // KEY_HEADS, -1).flatten(2, 3)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.ModuleList(linear(WIDTH, size) for size in (WIDTH, KEY_HEADS * HEAD, KEY_HEADS * HEAD))
        self.out = linear(WIDTH, WIDTH)
        self.gate, self.down, self.up = linear(WIDTH, INNER), linear(INNER, WIDTH), linear(WIDTH, INNER)
        self.norm1, self.norm2 = nn.RMSNorm(WIDTH, 1e-5), nn.RMSNorm(WIDTH, 1e-5)

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        normal = self.norm1(x)
        q, k, v = (project(normal).unflatten(2, (-1, HEAD)) for project in self.qkv)
        heads = (rotated(q, turns), for_each_query(rotated(k, turns)), for_each_query(v))
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            mixed = F.scaled_dot_product_attention(*(each.transpose(1, 2) for each in heads), is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        normal = self.norm2(x)
        return x + self.down(F.silu(self.gate(normal)) * self.up(normal))


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.blocks = (
            nn.Embedding(VOCABULARY, WIDTH),
            nn.ModuleList(Block() for _ in range(LAYERS)),
        )
        self.norm, self.head = nn.RMSNorm(WIDTH, 1e-5), linear(WIDTH, VOCABULARY)
        self.register_buffer("turns", torch.empty(TOKENS, HEAD // 2, dtype=torch.complex64))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens)
        for block in self.blocks:
            x = block(x, self.turns)
        return self.head(self.norm(x))


def keep_attention_and_every_other_product() -> Any:
    products: collections.Counter[bool] = collections.Counter()

    def policy(context: Any, operator: Any, *_: Any, **__: Any) -> Any:
        is_kept = operator == torch.ops.aten._scaled_dot_product_flash_attention.default
        if operator == torch.ops.aten.mm.default:
            products[context.is_recompute] += 1
            is_kept = products[context.is_recompute] % 2 == 1
        return CheckpointPolicy.MUST_SAVE if is_kept else CheckpointPolicy.PREFER_RECOMPUTE

    return create_selective_checkpoint_contexts(policy)


def build() -> nn.Module:
    distributed.init_process_group("fake", rank=0, world_size=RANKS, store=FakeStore())
    sharding = {
        "mesh": distributed.init_device_mesh("cuda", (RANKS,)),
        "mp_policy": MixedPrecisionPolicy(torch.bfloat16, torch.float32),
    }
    with torch.device("meta"):
        model = Llama()
    for index, block in enumerate(list(model.blocks)):
        block = checkpoint_wrapper(
            block, context_fn=keep_attention_and_every_other_product, preserve_rng_state=False
        )
        model.blocks[index] = torch.compile(block, fullgraph=True)
        fully_shard(model.blocks[index], **sharding, reshard_after_forward=index < LAYERS - 1)
    # The PyTorch of that time never freed the root's parameters after forward, whatever was asked.
    fully_shard(model, **sharding, reshard_after_forward=False)
    return model.to_empty(device="cuda")


os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
torch.cuda.set_device(0)
model = build()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
peaks = []
for _ in range(3):
    tokens, targets = (torch.zeros(1, TOKENS, dtype=torch.long).cuda() for _ in range(2))
    optimizer.zero_grad()
    logits = model(tokens)
    loss = F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())
    del logits
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimizer.step()
    peaks.append(torch.cuda.max_memory_reserved())
truth.write(first_max_reserved=peaks[0])
