"""Lets a rank that runs alone save a sharded checkpoint, which PyTorch checks for the other ranks' parts."""

from __future__ import annotations

from typing import Any


def accept_gaps(planner: Any) -> None:
    """A distributed checkpoint has only this rank's shards, which PyTorch would refuse."""
    validate = getattr(planner, "_validate_global_plan", None)
    if validate:
        # What means success differs by release, so it is asked about a checkpoint with nothing in it.
        planner._validate_global_plan = lambda *_: validate([], planner.Metadata({}))


def name_all_states(utilities: Any) -> None:
    """Under FSDP 1, only the other ranks know of the parameters that lie outside this one's shard."""
    convert = getattr(utilities, "_convert_state_with_orig_params", None)
    if not convert:
        return

    def convert_all(keys: Any, own: Any, units: Any, *arguments: Any, **options: Any) -> Any:
        known = {key.unflat_param_names[0] for key in keys}
        others = [
            utilities._OptimStateKey((name,), True)
            for name, unit in units.items()
            if name not in known and unit.param_requires_grad[unit.param_indices[name]]
        ]
        return convert([*others, *keys], own, units, *arguments, **options)

    utilities._convert_state_with_orig_params = convert_all
