"""Single layers, forward and backward, as in the benchmarks of linkedin/Liger-Kernel.

Usage: liger_layers.py LAYER SIZE. They publish the median peak of ten passes, keeping the gradients.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

import torch
import truth
from torch import Tensor
from torch.nn import functional as F

Pass = Callable[[], Any]
WIDTH, VOCABULARY = 4096, 128256
EXPERTS, CHOSEN, MODEL_WIDTH, EXPERT_WIDTH = 128, 8, 2048, 768


def leaf(*shape: int, dtype: Any = torch.bfloat16) -> Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True)


def from_noise(layer: Callable[[], Tensor]) -> Pass:
    def run() -> None:
        result = layer()
        result.backward(torch.randn_like(result), retain_graph=True)

    return run


def cross_entropy(classes: int) -> Pass:
    logits, labels = (
        leaf(16384, classes, dtype=torch.float32),
        torch.randint(classes, (16384,), device="cuda"),
    )
    return lambda: F.cross_entropy(logits, labels).backward()


def swiglu(tokens: int) -> Pass:
    x, gate, up, down = leaf(4, tokens, WIDTH), leaf(11008, WIDTH), leaf(11008, WIDTH), leaf(WIDTH, 11008)
    return from_noise(lambda: F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down))


def with_head(tokens: int, loss: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Pass:
    heads = [leaf(VOCABULARY, WIDTH) for _ in range(2)]  # The benchmark builds one for each contender.
    x, labels = leaf(tokens, WIDTH), torch.randint(VOCABULARY, (tokens,), device="cuda")
    return lambda: loss(x, heads[0], labels).backward()


def plain_head(tokens: int) -> Pass:
    return with_head(tokens, lambda x, head, labels: F.cross_entropy(F.linear(x, head), labels))


def fused_head(tokens: int) -> Pass:
    from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction

    return with_head(tokens, LigerFusedLinearCrossEntropyFunction.apply)


def with_experts(tokens: int, layer: Callable[..., Tensor]) -> Pass:
    x = leaf(tokens, MODEL_WIDTH)
    # Scaling leaves the weights twice in memory, as it did there.
    ups = leaf(EXPERTS, 2 * EXPERT_WIDTH, MODEL_WIDTH) * 0.02
    downs = leaf(EXPERTS, MODEL_WIDTH, EXPERT_WIDTH) * 0.02
    scores = torch.randn(tokens, EXPERTS, device="cuda")
    routes = scores.topk(CHOSEN).indices.int()
    shares = scores.gather(1, routes.long()).softmax(-1).bfloat16().requires_grad_()
    return from_noise(lambda: layer(x, ups, downs, routes, shares))


def each_expert_in_turn(x: Tensor, ups: Tensor, downs: Tensor, routes: Tensor, shares: Tensor) -> Tensor:
    mixed = torch.zeros_like(x)
    is_routed = F.one_hot(routes.long(), EXPERTS).permute(2, 1, 0)
    for (expert,) in (is_routed.sum((1, 2)) > 0).nonzero():
        places, rows = torch.where(is_routed[expert])
        gate, value = F.linear(x[rows], ups[expert]).chunk(2, -1)
        part = F.linear(F.silu(gate) * value, downs[expert]) * shares[rows, places, None]
        mixed.index_add_(0, rows, part)
    return mixed


def looped_experts(tokens: int) -> Pass:
    return with_experts(tokens, each_expert_in_turn)


def fused_experts(tokens: int) -> Pass:
    from liger_kernel.ops.fused_moe import LigerFusedMoEFunction

    return with_experts(tokens, LigerFusedMoEFunction.apply)


one_pass = globals()[sys.argv[1]](int(sys.argv[2]))
for _ in range(3):
    torch.cuda.reset_peak_memory_stats()
    one_pass()
truth.write()
