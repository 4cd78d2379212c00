"""A loop whose steps are nearly alike, so that most predictions are right and many could be wrong.

Usage: restless.py llama|plain
"""

import random
import sys
import threading

import torch
import truth
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH = 64


def llama():
    import transformers

    sizes = {"hidden_size": WIDTH, "intermediate_size": 128, "num_hidden_layers": 3}
    config = transformers.LlamaConfig(vocab_size=9, num_attention_heads=8, use_cache=False, **sizes)
    return transformers.LlamaForCausalLM(config)


random.seed(0)
is_llama = sys.argv[1] == "llama"
layers = [nn.TransformerEncoderLayer(WIDTH, 8, 64, batch_first=True) for _ in range(3)]
model = (llama() if is_llama else nn.Sequential(nn.Embedding(9, WIDTH), *layers)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
twins = [nn.Linear(8, 8).cuda() for _ in range(2)]


def forward(tokens):
    return (model(tokens).logits if is_llama else model(tokens)).sum()


def nested(depth, tokens):
    return nested(depth - 1, tokens) if depth else forward(tokens)


def throwaway(number, tokens):
    """Code and modules die, and look-alikes take their addresses."""
    exec(compile("\n" * (number % 3) + "tokens + 1", f"made{number % 2}.py", "exec"))
    random.choice([nn.Tanh, nn.Sigmoid])()(tokens.float())


for step in range(48):
    tokens = torch.zeros(2, random.choice([16, 16, 16, 24]), dtype=torch.long).cuda()
    with torch.no_grad():
        random.choice(twins)(torch.empty(8, 8, device="cuda"))
    if step % 12 == 11:
        throwaway(step, tokens)
    if step % 7 == 6:
        with torch.set_grad_enabled(step % 2 == 0):
            nested(step % 3, tokens)
    elif step % 5 == 4:
        checkpoint(forward, tokens, use_reentrant=False).backward()
    elif step % 2:
        forward(tokens).backward()
    else:
        forward(tokens).backward()
    optimizer.step()
    optimizer.zero_grad()
thread = threading.Thread(target=lambda: [forward(tokens).backward() for _ in range(4)])
thread.start()
thread.join()
truth.write()
