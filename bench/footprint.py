"""What memtrace takes of a job's memory, of a process's start, and of its threads. Exits with 1 on a miss."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import BUILD, MB, MEMTRACE, ON_VGPU, ROOT, llama_script, measure, tracing

MOST_MEMORY, LONGEST_START, STARTS = 32 * MB, 0.005, 300
MOST_ONE_OFF = 0.5
ENDLESS = str(ROOT / "tests/programs/endless_names.py")

# The cap is low, so that the longer runs abridge their traces.
JOBS = {
    "Llama-7B, 20 steps": ("8MiB", llama_script(20)),
    "Llama-7B, 400 steps": ("8MiB", llama_script(400)),
    "new names, 30,000 steps": ("1GiB", [ENDLESS, "30000"]),
    "new names, 90,000 steps": ("1GiB", [ENDLESS, "90000"]),
}


def memory(run: str) -> bool:
    print(f"Added to the peak of resident memory (target: {MOST_MEMORY / MB:.0f} MB, not growing)")
    most = 0
    for name, (cap, arguments) in JOBS.items():
        tracer = tracing(run, "--max-size", cap)
        plain, traced = (measure(*ON_VGPU, *words, sys.executable, *arguments)[1] for words in ([], tracer))
        print(f"  {name:26}{(traced - plain) / MB:6.1f} MB", flush=True)
        most = max(most, traced - plain)
    return most > MOST_MEMORY


def start() -> bool:
    preload = f"LD_PRELOAD={BUILD}/lib/libmemtrace.so"
    added = statistics.median(
        measure("env", preload, "true")[0] - measure("env", "LD_PRELOAD=", "true")[0] for _ in range(STARTS)
    )
    print(
        f"Added to a process that never uses CUDA: {added * 1e3:.2f} ms (target: {LONGEST_START * 1e3:.0f})"
    )
    return added > LONGEST_START


def seconds_after_imports(*tracer: str | Path) -> float:
    source = f"import llama, time; print(time.time()); {llama_script(3)[1]}"
    began = subprocess.check_output(
        [*ON_VGPU, *tracer, sys.executable, "-c", source], stderr=subprocess.DEVNULL
    )
    return time.time() - float(began)


def one_off(run: str) -> bool:
    added = statistics.median(
        seconds_after_imports(*tracing(run)) - seconds_after_imports() for _ in range(7)
    )
    print(f"Added to Llama-7B's setup, three steps and exit: {added:.2f} s (target: {MOST_ONE_OFF})")
    return added > MOST_ONE_OFF


def threads(run: str) -> None:
    print("Threads that do nothing but allocate")
    for count in sorted({1, min(len(os.sched_getaffinity(0)), 8)}):
        gpus = [str(MEMTRACE), "vgpu", "--gpu", "h100", "--gpus", str(count), "--unprotected", "--"]
        command = [*gpus, *tracing(run), BUILD / "bench/threads", str(count)]
        nanoseconds, sleeps = map(float, subprocess.check_output(command, stderr=subprocess.DEVNULL).split())
        print(f"  {count}: {nanoseconds:.0f} ns an allocation in all, and {sleeps:.0f} waits in a million")


def main() -> int:
    with tempfile.TemporaryDirectory() as run:
        has_missed = [memory(run), start(), one_off(run)]
        threads(run)
    return int(any(has_missed))


if __name__ == "__main__":
    sys.exit(main())
