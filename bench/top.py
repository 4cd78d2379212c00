"""The CPU that `memtrace top` takes to follow 8 ranks of Llama-7B, early and late in the job.

The ranks replay one recorded step, so that a small machine can keep up a real GPU's pace.
"""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

from common import BUILD, MEMTRACE, llama_script, record

RANKS, SECONDS, TARGET = 8, 20, 0.02

# The events that each rank has written already, and those that it writes each second.
CASES = [(0, 20_000), (20_000_000, 20_000), (0, 100_000)]


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime((~pid << 3) | 2)  # As clock_getcpuclockid gives it.


def read_for(terminal: int, seconds: float) -> bytes:
    deadline, shown = time.monotonic() + seconds, b""
    while select.select([terminal], [], [], max(deadline - time.monotonic(), 0))[0]:
        shown += os.read(terminal, 1 << 16)
    return shown


def watch(run: Path) -> float:
    """The share of a core, once the first frame is drawn."""
    terminal, other_end = os.openpty()
    termios.tcsetwinsize(terminal, (50, 120))
    env = os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
    with subprocess.Popen([MEMTRACE, "top", run], stdin=other_end, stdout=other_end, env=env) as top:
        select.select([terminal], [], [])
        shown, before = read_for(terminal, 2), cpu_seconds(top.pid)
        read_for(terminal, SECONDS)
        used = cpu_seconds(top.pid) - before
        assert top.poll() is None, shown
        top.terminate()
    assert f"running, {RANKS} ranks".encode() in shown, shown
    return used / SECONDS


def measure(trace: Path, events: int, rate: int) -> float:
    with tempfile.TemporaryDirectory() as run, contextlib.ExitStack() as ranks:
        for rank in range(RANKS):
            words = [
                f"{BUILD}/bench/repeat_step",
                str(trace),
                f"{run}/{rank}.mtrace",
                str(events),
                f"live={rate}",
            ]
            writer = subprocess.Popen(words, env={"RANK": str(rank)}, stdout=subprocess.PIPE)
            ranks.enter_context(writer)
            ranks.callback(writer.kill)
            assert writer.stdout and writer.stdout.readline()
        return watch(Path(run))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch), *llama_script(10))
        (trace,) = Path(scratch).glob("*.mtrace")
        print(f"{RANKS} ranks; the target is {TARGET:.0%} of a core")
        print(f"{'events before':>14}{'a second':>10}{'CPU':>8}")
        shares = []
        for events, rate in CASES:
            shares.append(measure(trace, events, rate))
            print(f"{events:14,}{rate:10,}{shares[-1]:8.2%}", flush=True)
    sys.exit(max(shares) > TARGET)


if __name__ == "__main__":
    main()
