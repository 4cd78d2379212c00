"""Whether a loop has shown all that it needs."""

from __future__ import annotations

import time

import torch

from memtrace_vgpu.fit import status

# A list of scalar losses rises by less than this at each turn.
LEAST_RISE = 8 << 10


class Pace:
    """The level of memory at each turn of a loop."""

    def __init__(self) -> None:
        self.levels: list[int] = []
        self.began = 0.0

    def note_turn(self) -> None:
        self.began = self.began or time.monotonic()
        self.levels.append(torch.cuda.memory_allocated() if torch.cuda.is_initialized() else 0)

    def is_level(self) -> bool:
        """By its low points, since batches differ. The first turn makes state that the rest keep."""
        half = (len(self.levels) - 1) // 2
        return half > 0 and min(self.levels[-half:]) - min(self.levels[-2 * half : -half]) < LEAST_RISE * half

    def has_shown_enough(self, turns: int, seconds: float = status.CHEAP_SECONDS) -> bool:
        if len(self.levels) < turns:
            return False
        return status.has_peers() or (time.monotonic() - self.began >= seconds and self.is_level())
