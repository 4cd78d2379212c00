"""Runs the `memtrace` command, which does all the analysis, outside the user's process."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

PROGRAM = Path(__file__).parent / "bin/memtrace"
LIBRARY = Path(__file__).parent / "lib/libmemtrace.so"
NEGATIVE_VERDICT = 1


class Error(Exception):
    """memtrace cannot do what was asked. The message gives the cause and the cure."""


def run_command(*words: str | os.PathLike[str]) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [PROGRAM, *words], stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
    )
    if result.returncode not in (0, NEGATIVE_VERDICT):
        reason = result.stderr.strip().removeprefix("memtrace: ")
        raise Error(reason or f"the memtrace command ended with status {result.returncode}.")
    return result
