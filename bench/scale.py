"""What memtrace adds to large jobs, and how long it holds an allocation. Exits with 1 on a miss."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import BUILD, MB, MEMTRACE, ON_VGPU, ROOT

MOST_SECONDS, MOST_MEMORY, LONGEST_HOLD = 2, 64 * MB, 0.005
JOB = str(ROOT / "bench/large_job.py")
KINDS = {
    "objects": "10 M objects, and a new module at each of 200 steps",
    "modules": "100,000 modules, 8 steps",
    "worker": "5 M objects shared with a forked worker",
}

# Each trace is abridged several times. The pace is that of a job that does little but allocate.
CAPS = {"1MiB": 500_000, "64MiB": 8_000_000, "1GiB": 70_000_000}
NANOSECONDS_APART = 2000


def figures(*command: str | Path | int, **variables: str) -> list[float]:
    words = [str(word) for word in [*ON_VGPU, *command]]
    output = subprocess.check_output(words, stderr=subprocess.DEVNULL, env=os.environ | variables)
    return [float(word) for word in output.split()]


def jobs(tracer: list[str | Path]) -> bool:
    print(f"Added to a job (targets: {MOST_SECONDS} s and {MOST_MEMORY / MB:.0f} MB), best of three")
    has_missed = False
    for kind, name in KINDS.items():
        plain, traced = (
            [min(each) for each in zip(*(figures(*words, sys.executable, JOB, kind) for _ in range(3)))]
            for words in ([], [*tracer, "--"])
        )
        seconds, memory = traced[0] - plain[0], traced[1] - plain[1]
        print(f"  {name:54}{seconds:5.1f} s to {plain[0]:4.1f}{memory / MB:6.0f} MB", flush=True)
        has_missed |= seconds > MOST_SECONDS or memory > MOST_MEMORY
    return has_missed


def holds(tracer: list[str | Path], scratch: str) -> bool:
    print(f"The longest that one allocation took (target: {LONGEST_HOLD * 1e3:.0f} ms), and with no memtrace")
    program, worst = BUILD / "bench/holds", 0.0
    for cap, count in CAPS.items():
        plain, traced = (
            figures(*words, program, count, NANOSECONDS_APART)[1] / 1e9
            for words in ([], [*tracer, "--max-size", cap, "--"])
        )
        print(f"  under a limit of {cap:6}{traced * 1e3:6.1f} ms{plain * 1e3:6.1f} ms", flush=True)
        worst = max(worst, traced)

    saboteur = f"{scratch}/saboteur.so"
    source = ROOT / "tests/programs/saboteur.c"
    subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", saboteur], check=True)
    os.chdir(scratch)
    mapped, buffered = (
        figures(*tracer, "--", program, 500_000, NANOSECONDS_APART, LD_PRELOAD=saboteur, SABOTAGE=how)[0]
        for how in ("", "unmappable")
    )
    print(f"Where the filesystem cannot map, an allocation takes {buffered / mapped:.1f} times as long")
    return worst > LONGEST_HOLD


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        tracer: list[str | Path] = [MEMTRACE, "run", "--force", "-o", f"{scratch}/run"]
        return int(any([jobs(tracer), holds(tracer, scratch)]))


if __name__ == "__main__":
    sys.exit(main())
