"""Post-trains a model of Llama 2 7B's shape with Trainer, under torchrun. Its weights are random."""

import os

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

with torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0"))):
    model = AutoModelForCausalLM.from_config(LlamaConfig(use_cache=False), dtype=torch.bfloat16)
text = torch.ones(2048, dtype=torch.long)
arguments = TrainingArguments(
    "out", per_device_train_batch_size=2, bf16=True, report_to="none", disable_tqdm=True
)
Trainer(model, arguments, train_dataset=[{"input_ids": text, "labels": text}] * 10_000).train()
