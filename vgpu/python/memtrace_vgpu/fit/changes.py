"""Makes a plan's changes in a script that does not have them, as its author would have typed them.

Each says so once it has taken effect. A plan counts as tried only if all have.
"""

from __future__ import annotations

import functools
import importlib.util
import inspect
import os
import sys
from typing import Any

import torch

from memtrace_vgpu.fit import status

# As in tools/fit/plan.c: kinds of advice with their values, as in "lora=1 smaller_batch=4".
WANTED = {
    kind: int(value)
    for kind, value in (word.split("=") for word in os.environ.get("MEMTRACE_FIT_CHANGES", "").split())
}

# The fields of Trainer's arguments, and of TRL's, that each change sets.
ARGUMENTS: dict[str, dict[str, Any]] = {
    "checkpointing": {"gradient_checkpointing": True},
    "mixed_precision": {"bf16": True},
    "fused_loss": {"use_liger_kernel": True},
    "fused_optimizer": {"optim": "adamw_torch_fused"},
    "8_bit_optimizer": {"optim": "adamw_bnb_8bit"},
    "offload_optimizer": {"optim": "paged_adamw_32bit"},
    "offload_activations": {"activation_offloading": True},
    "smaller_eval_batch": {"per_device_eval_batch_size": 1},
    "precompute": {"precompute_ref_log_probs": True},
    "shorter_sequence": {"max_length": WANTED.get("shorter_sequence")},
}
PACKAGES = {
    "fused_loss": "liger_kernel",
    "lora": "peft",
    **dict.fromkeys(
        ("8_bit_optimizer", "offload_optimizer", "4_bit_weights", "8_bit_weights"), "bitsandbytes"
    ),
}


def is_wanted(kind: str) -> bool:
    if kind in WANTED and kind in PACKAGES and not importlib.util.find_spec(PACKAGES[kind]):
        status.tell("lacks", kind, PACKAGES[kind])
        return False
    return kind in WANTED


def note(kind: str) -> None:
    status.tell("applied", kind, kind)


def is_due(kind: str) -> bool:
    return ("applied", kind) not in status.facts and is_wanted(kind)


def lora_config() -> Any:
    from peft import LoraConfig

    return LoraConfig(r=16, target_modules="all-linear")


def around_init(cls: Any, change: Any) -> None:
    """`change` edits the constructor's arguments, which it is given by name."""
    construct = cls.__init__

    @functools.wraps(construct)
    def change_and_construct(self: Any, *arguments: Any, **options: Any) -> None:
        call = inspect.signature(construct).bind(self, *arguments, **options)
        change(call.arguments, inspect.signature(construct).parameters)
        construct(*call.args, **call.kwargs)

    cls.__init__ = change_and_construct


def around_each_init(base: Any, change: Any) -> None:
    around_init(base, change)

    def adopt(cls: Any) -> None:
        if "__init__" in vars(cls):
            around_init(cls, change)

    base.__init_subclass__ = classmethod(adopt)


def change_arguments(arguments: Any) -> None:
    for kind, fields in ARGUMENTS.items():
        if all(hasattr(arguments, name) for name in fields) and is_wanted(kind):
            vars(arguments).update(fields)
            note(kind)
    batch = WANTED.get("smaller_batch", 0)
    if 0 < batch < arguments.per_device_train_batch_size:
        arguments.gradient_accumulation_steps *= arguments.per_device_train_batch_size // batch
        arguments.per_device_train_batch_size = batch
        note("smaller_batch")


def in_training_arguments(module: Any) -> None:
    """A subclass works out its own fields around this, so each class is changed before its own code runs."""

    def adopt(cls: Any) -> None:
        finish = vars(cls).get("__post_init__")

        def change_and_finish(self: Any) -> None:
            change_arguments(self)
            finish(self)

        if finish:
            cls.__post_init__ = change_and_finish

    adopt(module.TrainingArguments)
    module.TrainingArguments.__init_subclass__ = classmethod(adopt)


def in_trainer(module: Any) -> None:
    def change(given: dict[str, Any], accepted: Any) -> None:
        if "peft_config" in accepted and is_due("lora"):
            given["peft_config"] = lora_config()
            note("lora")
        elif isinstance(given.get("model"), torch.nn.Module) and is_due("lora"):
            given["model"] = importlib.import_module("peft").get_peft_model(given["model"], lora_config())
            note("lora")
        if "ref_model" in accepted and "precompute" in WANTED:
            given["ref_model"] = None
        if "preprocess_logits_for_metrics" in accepted and is_due("reduce_logits"):
            given["preprocess_logits_for_metrics"] = lambda logits, labels: logits.argmax(-1)
            note("reduce_logits")

    around_each_init(module.Trainer, change)


def in_from_pretrained(module: Any) -> None:
    load = module.PreTrainedModel.from_pretrained.__func__

    @functools.wraps(load)
    def quantize_and_load(cls: Any, *arguments: Any, **options: Any) -> Any:
        from transformers import BitsAndBytesConfig

        four = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": torch.bfloat16}
        for kind, fields in ("4_bit_weights", four), ("8_bit_weights", {"load_in_8bit": True}):
            if is_wanted(kind):
                options["quantization_config"] = BitsAndBytesConfig(**fields)
                note(kind)
        return load(cls, *arguments, **options)

    module.PreTrainedModel.from_pretrained = classmethod(quantize_and_load)


def in_lightning(module: Any) -> None:
    def change(given: dict[str, Any], accepted: Any) -> None:
        if is_due("mixed_precision"):
            given["precision"] = "bf16-mixed"
            note("mixed_precision")
        if "smaller_batch" in WANTED:  # Memory is the same for any count above one.
            given["accumulate_grad_batches"] = max(given.get("accumulate_grad_batches", 1), 2)

    around_init(module.Trainer, change)


def in_accelerator(module: Any) -> None:
    def change(given: dict[str, Any], accepted: Any) -> None:
        if is_due("mixed_precision"):
            given["mixed_precision"] = "bf16"
            note("mixed_precision")
        if "smaller_batch" in WANTED and "transformers.trainer" not in sys.modules:
            given["gradient_accumulation_steps"] = max(given.get("gradient_accumulation_steps", 1), 2)

    around_init(module.Accelerator, change)


def in_loader(module: Any) -> None:
    def change(given: dict[str, Any], accepted: Any) -> None:
        if (given.get("batch_size") or 0) > WANTED["smaller_batch"]:
            given["batch_size"] = WANTED["smaller_batch"]
            note("smaller_batch")

    if "smaller_batch" in WANTED:
        around_init(module.DataLoader, change)
