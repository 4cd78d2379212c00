"""Llama-7B from its configuration, with random weights: bf16, AdamW, one sequence of 512 tokens."""

from collections.abc import Callable

import torch
from transformers import LlamaConfig, LlamaForCausalLM

TOKENS = 512


def build(layers: int = 32) -> tuple[LlamaForCausalLM, torch.optim.Optimizer, Callable[[], None]]:
    """The model, its optimizer, and a function that trains one step."""
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        # The other defaults are the 7B model's.
        model = LlamaForCausalLM(LlamaConfig(use_cache=False, num_hidden_layers=layers))
    torch.set_default_dtype(torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> None:
        tokens = torch.zeros(1, TOKENS, dtype=torch.long).cuda()
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return model, optimizer, step
