"""Tells how many tokens generate() has left to make, so that its KV cache can be extended to the last."""

from __future__ import annotations

from typing import Any

from memtrace_vgpu.fit import status

TOKENS_BETWEEN_NOTES = 8


def watch(module: Any) -> None:
    check = module.MaxLengthCriteria.__call__

    def note_and_check(self: Any, input_ids: Any, *arguments: Any, **options: Any) -> Any:
        left = self.max_length - input_ids.shape[-1]
        if left % TOKENS_BETWEEN_NOTES == 0:
            status.tell("tokens", value=left or None)
        return check(self, input_ids, *arguments, **options)

    module.MaxLengthCriteria.__call__ = note_and_check
