"""LoRA and QLoRA as Anassbzdd/fitcheck measured them: rank 32 on attention, fp16, checkpointing and AdamW.

Usage: adapters.py MODEL nf4|fp16 eager|sdpa BATCH TOKENS. The figure is the peak of the second step.
"""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
import truth
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

SIZES = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
    "tie_word_embeddings",
)
MODELS = {
    "Qwen2.5-1.5B": ("qwen2", (1536, 8960, 28, 12, 2, 151936, True)),
    "SmolLM2-1.7B": ("llama", (2048, 8192, 24, 32, 32, 49152, True)),
    "TinyLlama-1.1B": ("llama", (2048, 5632, 22, 32, 4, 32000, False)),
}


def save_zeros(config: Any, folder: Path) -> None:
    """A checkpoint in a sparse file, since the order of loading shapes the allocator's cache."""
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    entries: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    size = 0
    for name, weight in model.named_parameters():
        start, size = size, size + 2 * weight.numel()
        entries[name] = {"dtype": "BF16", "shape": list(weight.shape), "data_offsets": [start, size]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + size)
    config.save_pretrained(folder)


def load(name: str, storage: str, attention: str) -> Any:
    kind, sizes = MODELS[name]
    options = {"dtype": torch.half, "attn_implementation": attention}
    if storage == "nf4":
        options["device_map"] = {"": 0}
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.half
        )
    with tempfile.TemporaryDirectory() as folder:
        save_zeros(transformers.AutoConfig.for_model(kind, **dict(zip(SIZES, sizes))), Path(folder))
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, **options)
    model.config.use_cache = False
    return peft.prepare_model_for_kbit_training(model) if storage == "nf4" else model.cuda()


def widen_keys_for_attention() -> None:
    """As the source did, since the T4's one fused kernel wants a key for each query head."""
    attend = F.scaled_dot_product_attention

    def widened(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        if options.pop("enable_gqa", False) and (copies := query.shape[1] // key.shape[1]) > 1:
            key, value = key.repeat_interleave(copies, 1), value.repeat_interleave(copies, 1)
        return attend(query, key, value, **options)

    F.scaled_dot_product_attention = widened


def main(name: str, storage: str, attention: str, batch: str, length: str) -> None:
    widen_keys_for_attention()
    adapters = peft.LoraConfig(r=32, task_type="CAUSAL_LM", target_modules=[f"{c}_proj" for c in "qkvo"])
    model = peft.get_peft_model(load(name, storage, attention), adapters)
    model.gradient_checkpointing_enable({"use_reentrant": False})
    model.enable_input_require_grads()
    model.train()
    optimizer = torch.optim.AdamW(weight for weight in model.parameters() if weight.requires_grad)
    tokens = torch.ones(int(batch), int(length), dtype=torch.long, device="cuda")
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        for _ in range(2):
            torch.cuda.reset_peak_memory_stats()
            optimizer.zero_grad()
            output = model(input_ids=tokens, labels=tokens)
            output.loss.backward()
            optimizer.step()
            del output
    truth.write()


main(*sys.argv[1:])
