"""memtrace, a memory profiler for GPU training, from Python and notebooks. docs/python.md is the manual."""

from __future__ import annotations

from typing import Any

from .command import Error
from .recording import Run, record
from .reports import Diff, Finding, Report, diff, report, steps

__all__ = ["Diff", "Error", "Finding", "Report", "Run", "diff", "record", "report", "steps"]


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext cuda_memtrace`."""
    from .notebook import add_magic

    add_magic(shell)
