"""An optimizer that has not stepped, or weights that have had no gradient, will need more memory."""

from __future__ import annotations

import threading
import time
import weakref
from typing import Any, Callable

import torch

from memtrace_vgpu.fit import status

# Fewer weights than this share may be unused for good, as BERT's pooler is.
LEAST_SHARE = 0.05

optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
reached: set[int] = set()  # the ids of weights that had a gradient at an update
updates = 0  # of the optimizer that has made most
on_update: list[Callable[[], None]] = []


def weights_of(optimizer: Any) -> list[Any]:
    groups = getattr(optimizer, "param_groups", [])
    return [weight for group in list(groups) for weight in group["params"] if weight.requires_grad]


def has_stepped(optimizer: Any) -> bool:
    return hasattr(optimizer, "_memtrace_updates") or hasattr(optimizer, "_memtrace_compiled")


def review() -> None:
    everyone = list(optimizers)
    stepped = [each for each in everyone if has_stepped(each)]
    for each in stepped:
        if hasattr(each, "_memtrace_compiled"):
            reached.update(map(id, weights_of(each)))
    sizes = {id(weight): weight.numel() for each in everyone for weight in weights_of(each) if weight.is_cuda}
    owned = {id(weight) for each in stepped for weight in weights_of(each)}
    missed = {key: size for key, size in sizes.items() if key not in reached}
    idle = [
        each for each in everyone if any(id(w) in missed and id(w) not in owned for w in weights_of(each))
    ]
    count, reason = sum(missed.values()), None
    if everyone and not stepped:
        reason = f"{type(everyone[0]).__name__} has not stepped, so its state is not counted."
    elif count > LEAST_SHARE * sum(sizes.values()) and idle:
        reason = f"{type(idle[0]).__name__} has not stepped for {count:,} weights, so they will need more."
    elif count > LEAST_SHARE * sum(sizes.values()):
        reason = f"{count:,} trainable weights have had no gradient, so they may need more."
    status.tell("awaits", __name__, reason)
    few = f"{count:,} trainable weights had no gradient." if count and stepped and not reason else None
    status.tell("untried", __name__, few)


def is_awaited() -> bool:
    return ("awaits", __name__) in status.facts


def after_step(optimizer: Any) -> None:
    global updates
    if torch._utils.is_compiling():
        optimizer._memtrace_compiled = True
        return
    count = optimizer._memtrace_updates = getattr(optimizer, "_memtrace_updates", 0) + 1
    known = len(reached)
    reached.update(
        id(each) for each in weights_of(optimizer) if each.grad is not None or optimizer.state.get(each)
    )
    if count > updates:
        updates = count
        if len(reached) > known or count == 1:
            review()
        for action in list(on_update):
            action()


def review_while_awaited() -> None:
    """A compiled step calls nothing of ours, and an optimizer may be dropped or made at any time."""
    while True:
        time.sleep(0.2)
        try:
            with torch._C.DisableTorchFunction():
                if is_awaited():
                    review()
        except RuntimeError:  # The job has just changed a list.
            continue


def watch(module: Any) -> None:
    construct = module.Optimizer.__init__
    reviewer = threading.Thread(target=review_while_awaited, name="memtrace-fit", daemon=True)

    def construct_and_note(self: Any, *arguments: Any, **options: Any) -> None:
        construct(self, *arguments, **options)
        optimizers.add(self)
        if not is_awaited():
            status.tell(
                "awaits", __name__, f"{type(self).__name__} has not stepped, so its state is not counted."
            )
        if reviewer.ident is None:
            reviewer.start()

    module.Optimizer.__init__ = construct_and_note
    module.Optimizer._optimizer_step_code = after_step  # Empty in PyTorch, which calls it after each step.
