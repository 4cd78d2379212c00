"""A plan's changes for a job whose trainer does not make them: to its models, and to its optimizer."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
from typing import Any

import torch

from memtrace_vgpu.fit import changes

# How the settings start that are typed on a model, or around its forward pass.
OF_MODELS = (
    ("checkpointing", "model."),
    ("checkpointing", "torch."),
    ("mixed_precision", "torch."),
    ("offload_activations", "torch."),
)


def switch_on(model: Any, method: str) -> None:
    if hasattr(model, method):
        getattr(model.train() if "train()" in changes.WANTED["checkpointing"].place else model, method)()
        changes.note("checkpointing")
    else:
        for part in model.children():
            switch_on(part, method)


def checkpoint_layers(model: Any) -> None:
    from torch.utils.checkpoint import checkpoint

    if own := re.fullmatch(r"model\.(\w+)\(\)", changes.WANTED["checkpointing"].setting):
        switch_on(model, own[1])
        return
    for name, layer in model.named_modules():
        if re.fullmatch(
            r"([^.]*[^.\d][^.]*\.)*\d+", name
        ):  # The first numbered part of its name is the last.
            layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)
            changes.note("checkpointing")


def change_model(model: Any, due: set[str]) -> None:
    if "checkpointing" in due:
        checkpoint_layers(model)
    forward, contexts = model.forward, due - {"checkpointing"}

    @functools.wraps(forward)
    def changed_forward(*arguments: Any, **options: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for kind in contexts:
                stack.enter_context(changes.value_of(changes.WANTED[kind].setting))
            return forward(*arguments, **options)

    model.forward = changed_forward
    for kind in contexts:
        changes.note(kind)


def in_modules(module: Any) -> None:
    """Each outermost model that trains is changed as it is first called."""
    call = module.Module._wrapped_call_impl
    due = {kind for kind, start in OF_MODELS if changes.is_wanted(kind, start)}
    seen: set[int] = set()

    def change_and_call(self: Any, *arguments: Any, **options: Any) -> Any:
        if id(self) not in seen and torch.is_grad_enabled():
            seen.update(map(id, self.modules()))
            if any(weight.requires_grad for weight in self.parameters()):
                change_model(self, due)
        return call(self, *arguments, **options)

    if due:
        module.Module.__call__ = change_and_call


def in_vae(module: Any) -> None:
    construct = module.AutoencoderKL.__init__

    @functools.wraps(construct)
    def construct_sliced(self: Any, *arguments: Any, **options: Any) -> None:
        construct(self, *arguments, **options)
        self.enable_slicing()
        changes.note("vae_slicing")

    if "vae_slicing" in changes.WANTED:
        module.AutoencoderKL.__init__ = construct_sliced


def in_optimizers(module: Any) -> None:
    def replace(plain: Any) -> Any:
        def choose(cls: Any, *arguments: Any, **options: Any) -> Any:
            usual = {
                name: options[name]
                for name in ("params", "lr", "betas", "eps", "weight_decay")
                if name in options
            }
            for kind, name in ("8_bit_optimizer", "{}8bit"), ("offload_optimizer", "Paged{}32bit"):
                if cls is plain and changes.is_wanted(kind, "bitsandbytes."):
                    changes.note(kind)
                    optimizers = importlib.import_module("bitsandbytes.optim")
                    return getattr(optimizers, name.format(plain.__name__))(*arguments, **usual)
            return object.__new__(cls)

        return staticmethod(choose)

    def fuse(given: dict[str, Any], accepted: Any) -> None:
        given.update(fused=True, foreach=None)
        changes.note("fused_optimizer")

    for plain in module.Adam, module.AdamW:
        if {"8_bit_optimizer", "offload_optimizer"} & set(changes.WANTED):
            plain.__new__ = replace(plain)
        if changes.is_wanted("fused_optimizer", "fused="):
            changes.around_init(plain, fuse)
