"""Makes a plan's changes in a script that does not have them, as its author would have typed them.

Each says so once it has taken effect. A plan counts as tried only if all have.
"""

from __future__ import annotations

import functools
import importlib.util
import inspect
import os
from collections.abc import Container
from typing import Any, NamedTuple

import torch

from memtrace_vgpu.fit import status


class Change(NamedTuple):
    value: str
    setting: str
    place: str


# By kind of advice, as tools/fit/plan.c lists them. What is tried is the very setting that is printed.
WANTED = {
    kind: Change(*rest)
    for kind, *rest in (line.split("\t") for line in os.environ.get("MEMTRACE_FIT_CHANGES", "").splitlines())
}

# The modules that have the names which settings use.
HOMES = {
    "BitsAndBytesConfig": "transformers",
    **dict.fromkeys(("LoraConfig", "get_peft_model"), "peft"),
    **dict.fromkeys(
        ("MixedPrecision", "MixedPrecisionPolicy", "CPUOffload", "CPUOffloadPolicy"), "torch.distributed.fsdp"
    ),
}
PACKAGES = {
    "fused_loss": "liger_kernel",
    "lora": "peft",
    **dict.fromkeys(
        ("8_bit_optimizer", "offload_optimizer", "4_bit_weights", "8_bit_weights"), "bitsandbytes"
    ),
}


def is_wanted(kind: str, start: str = "") -> bool:
    """Whether the plan has that kind of change, in a setting that starts so."""
    if kind not in WANTED or not WANTED[kind].setting.startswith(start):
        return False
    if kind in PACKAGES and not importlib.util.find_spec(PACKAGES[kind]):
        status.tell("lacks", kind, PACKAGES[kind])
        return False
    return True


def note(kind: str) -> None:
    status.tell("applied", kind, kind)


def value_of(code: str, **variables: Any) -> Any:
    names = {
        name: getattr(importlib.import_module(home), name)
        for name, home in HOMES.items()
        if f"{name}(" in code
    }
    return eval(code, {"torch": torch, **names, **variables})


def typed_in(*places: str, accepted: Container[str] | None = None) -> dict[str, Any]:
    """The keyword arguments that the plan puts in a call of one of those."""
    typed: dict[str, Any] = {}
    for kind, change in WANTED.items():
        if change.place.startswith(tuple(f" in {each}" for each in places)) and is_wanted(kind):
            options = value_of(f"dict({change.setting})")
            if accepted is None or all(name in accepted for name in options):
                typed |= options
                if "DataLoader" not in change.place:  # That is the other half of the change.
                    note(kind)
    return typed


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
    fields = vars(arguments)
    fields.update(typed_in("the training arguments", "SFTConfig", "DPOConfig", accepted=fields))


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
        given.update(typed_in("the trainer", accepted=accepted))
        model = given.get("model")
        if (
            isinstance(model, torch.nn.Module)
            and is_wanted("lora", "model = ")
            and not hasattr(model, "peft_config")
        ):
            given["model"] = value_of(WANTED["lora"].setting.removeprefix("model = "), model=model)
            note("lora")
        if "ref_model" in accepted and "precompute" in WANTED:
            if isinstance(given.get("ref_model"), torch.nn.Module):  # The author would not have loaded it.
                given["ref_model"].to_empty(device="meta")
            given["ref_model"] = None

    around_each_init(module.Trainer, change)


def typing_in(place: str, function: Any) -> Any:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **(options | typed_in(place)))

    return call


def around_init_of(place: str, cls: Any) -> None:
    around_init(cls, lambda given, accepted: given.update(typed_in(place, accepted=accepted)))


def in_from_pretrained(module: Any) -> None:
    load = module.PreTrainedModel.from_pretrained.__func__
    module.PreTrainedModel.from_pretrained = classmethod(typing_in("from_pretrained", load))


def in_lightning(module: Any) -> None:
    around_init_of("the Trainer", module.Trainer)


def in_accelerator(module: Any) -> None:
    around_init_of("the Accelerator", module.Accelerator)


def in_fsdp(module: Any) -> None:
    around_init_of("FullyShardedDataParallel", module.FullyShardedDataParallel)
    if hasattr(module, "fully_shard"):
        module.fully_shard = typing_in("fully_shard", module.fully_shard)


def in_loader(module: Any) -> None:
    cut = WANTED.get("smaller_batch")
    if not cut or (cut.setting and "DataLoader" not in cut.place):
        return

    def change(given: dict[str, Any], accepted: Any) -> None:
        if (given.get("batch_size") or 0) > int(cut.value):
            given["batch_size"] = int(cut.value)
            note("smaller_batch")

    around_init(module.DataLoader, change)
