"""What follows an operator on the device: the same operator on the CPU, if all its tensors are small."""

from __future__ import annotations

import re
from typing import Any, Callable

import torch
from torch import Tensor

from memtrace_vgpu import densities, guesses, shadows

Run = Callable[[], Any]

CHOICES = re.compile("argmax|argmin|topk|sort|max|min")
OVERWRITES = re.compile("(copy|fill|zero|random|uniform|normal|bernoulli|exponential)_")
DIVISIONS = re.compile("(_foreach_)?(div|log|reciprocal|rsqrt|pow|addcdiv)")
NO_VALUES = ("_amp_foreach_non_finite_check_and_unscale_", "_assert_async")

generator = torch.Generator().manual_seed(0)  # Private, so that the job's own random numbers do not change.


def on_device(value: Any) -> list[Tensor]:
    return [leaf for leaf in flatten(value) if isinstance(leaf, Tensor) and leaf.is_cuda]


def on_cpu(value: Any) -> Any:
    if isinstance(value, Tensor):
        return shadows.value_of(value).clone() if value.is_cuda else value.detach()
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return [on_cpu(item) for item in value] if isinstance(value, (list, tuple)) else value


def flatten(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in flatten(item)] if isinstance(value, (list, tuple)) else [value]


class Operator:
    def __init__(self, overload: Any) -> None:
        self.overload = overload
        schema = overload._schema
        self.name = schema.name.split("::")[1]
        self.names = [argument.name for argument in schema.arguments]
        # Older releases cannot be given "self" by name.
        self.leading = self.names[: self.names.index("self") + 1] if "self" in self.names else []
        changed = [
            argument for argument in schema.arguments if argument.alias_info and argument.alias_info.is_write
        ]
        self.written = [argument.name for argument in changed]
        self.unread = [each.name for each in changed if each.kwarg_only or OVERWRITES.fullmatch(self.name)]

    def compute(self, given: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        twins = {name: on_cpu(value) for name, value in given.items()}
        if "generator" in self.names:
            twins["generator"] = generator
        named = {name: value for name, value in twins.items() if name not in self.leading}
        return twins, self.overload(*[twins[name] for name in self.leading], **named)

    def follow(self, given: dict[str, Any], run: Run) -> Any:
        result = run()
        if self.name in NO_VALUES:  # Skipped, so that no gradient seems to overflow.
            return result
        inputs = on_device([value for name, value in given.items() if name not in self.unread])
        outputs = on_device([given.get(name) for name in self.written] or result)
        # A row of a large table is small, but only the table's mean is known.
        is_small = all(map(shadows.is_small, inputs + outputs)) and not any(map(densities.density_of, inputs))
        if not is_small or not self.evaluate(given, result, inputs):
            for tensor in outputs:
                shadows.forget(tensor)
            densities.follow(self, given, inputs, outputs)
        elif densities.densities:
            for tensor in outputs:
                densities.forget(tensor)
        if outputs and shadows.is_small(outputs[-1]):
            self.guess(given, outputs[-1])
        return result

    def evaluate(self, given: dict[str, Any], result: Any, inputs: list[Tensor]) -> bool:
        guessed = any(map(shadows.is_guess, inputs))
        blind = guessed and any(map(densities.is_blind, inputs))
        try:
            twins, computed = self.compute(given)
            if self.written:
                result, computed = ([side.get(name) for name in self.written] for side in (given, twins))
            for tensor, value in zip(flatten(result), flatten(computed)):
                if isinstance(tensor, Tensor) and tensor.is_cuda:
                    shadows.remember(tensor, self.tamed(value) if guessed else value, guessed, blind)
        except Exception:  # The CPU lacks the operator, or a guessed value made it fail.
            return False
        return True

    def tamed(self, value: Tensor) -> Tensor:
        """A guess must not look like training that has diverged."""
        if not value.dtype.is_floating_point:
            return value
        infinity = 1.0 if DIVISIONS.match(self.name) else torch.inf
        return value.nan_to_num(1.0, infinity, -infinity)

    def guess(self, given: dict[str, Any], output: Tensor) -> None:
        if self.name == "all" and not shadows.is_known(given["self"]):
            density = densities.density_of(given["self"])
            is_all = not density or density.is_blind or density.mean >= 1
            shadows.remember(output, torch.tensor(is_all, device="cpu"), given["self"].numel() > 0)
        elif CHOICES.fullmatch(self.name) and output.dtype == torch.long:
            indices = guesses.choice_among(self.name, given, output)
            if indices is not None:
                shadows.remember(output, indices, True)
