"""What has run and what has not. It reaches fit as the name of an NVTX range, so the trace has it.

report/query/verdicts/status.c reads it.
"""

from __future__ import annotations

import itertools
from typing import Any

import torch

PREFIX = "vgpu:status"

# A loop that takes longer than this is cut short, once it has shown what it needs.
CHEAP_SECONDS = 3

# By key and subject. The keys are:
#   awaits    a sentence on what must run before there can be a yes
#   lingers   more may come that is worth a wait
#   ran       a phrase for what was tried
#   untried   a sentence on what was not
#   left      the steps that a trainer has left, and `tokens` likewise for generate()
#   skipped   the steps that were left out; -1 if they have no end
#   applied   a plan's change that was made; and `lacks`, a package that one needs
#   ran_out   where the run with the card's real limit failed
#   hollow    the most bytes of CPU tensors that were left unwritten
#   evaluation, save, shortened, lone, stages: flags
facts: dict[tuple[str, object], str] = {}
serials = itertools.count()


def tell(key: str, subject: object = None, value: object = 1) -> None:
    """A value of None takes the fact back."""
    text = None if value is None else " ".join(str(value).split())
    if facts.get((key, subject)) == text:
        return
    if text is None:
        facts.pop((key, subject), None)
    else:
        facts[key, subject] = text
    publish()


def take_back(key: str, subject: object = None) -> None:
    tell(key, subject, None)


def publish(is_starting: bool = False) -> None:
    if is_starting or torch.cuda.is_initialized():
        lines = dict.fromkeys(f"{key}\t{text}" for (key, _), text in list(facts.items()))
        torch.cuda.nvtx.range_push("\n".join([f"{PREFIX} {next(serials)}", *lines]))
        torch.cuda.nvtx.range_pop()


def publish_from_start(cuda: Any) -> None:
    cuda._lazy_call(lambda: publish(is_starting=True))


def has_peers() -> bool:
    """Ranks must all cut a loop at the same turn, so they cannot go by the clock."""
    distributed = torch.distributed
    return bool(
        distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1
    )
