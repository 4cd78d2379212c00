"""The time and the RAM that memtrace fit takes for large models. Exits with 1 if a target is missed."""

from __future__ import annotations

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import MEMTRACE

GB = 10**9


def train(size: str) -> None:
    import llama

    step = llama.build()[2] if size == "7b" else llama.build_sharded_70b()
    while True:
        step()


def descendants(pid: str) -> list[str]:
    children = [
        child
        for task in Path("/proc", pid, "task").iterdir()
        for child in (task / "children").read_text().split()
    ]
    return [pid, *(each for child in children for each in descendants(child))]


def ram_of(pid: int) -> int:
    """With each shared page counted once."""
    try:
        rollups = [Path("/proc", each, "smaps_rollup").read_text() for each in descendants(str(pid))]
    except OSError:  # One has just ended.
        return 0
    return sum(
        int(line.split()[1]) << 10
        for text in rollups
        for line in text.splitlines()
        if line.startswith("Pss:")
    )


def measure(size: str, ranks: int, *options: str) -> tuple[float, int, int]:
    """Seconds, bytes of RAM, and bytes needed on a card. `ranks` is how many processes run."""
    launcher = (
        ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"] if ranks > 1 else []
    )
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as answer:
        fit = [str(MEMTRACE), "fit", "--json", "--gpu", "h200", "--gpus", str(ranks), "-o", scratch]
        fit += [*options, "--"]
        start, most = time.monotonic(), 0
        job = subprocess.Popen([*fit, sys.executable, *launcher, __file__, "--train", size], stdout=answer)
        while job.poll() is None:
            most = max(most, ram_of(job.pid))
            time.sleep(0.25)
        seconds = time.monotonic() - start
        answer.seek(0)
        verdict = json.load(answer)
    if (
        verdict["fits"] is not True
        or [gpu["steps"] >= 3 for gpu in verdict["report"]["gpus"]] != [True] * ranks
    ):
        sys.exit(f"The job did not make its three steps: {verdict['failure']}")
    return seconds, most, verdict["needs"]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def misses_with_one_rank() -> bool:
    before = cpu_seconds()
    seconds, ram, needs = measure("70b", 1, "--world-size", "512")
    print(f"Llama-70B, FSDP with --world-size 512, in {needs / 2**30:.1f} GiB of each card")
    print(f"  {seconds:.0f} s (target: 60), {cpu_seconds() - before:.0f} s of CPU time")
    print(f"  {ram / GB:.2f} GB of RAM (target: 3)")
    return seconds > 60 or ram > 3 * GB


def main() -> int:
    seconds, ram, needs = measure("7b", 1)
    print(f"Llama-7B, in {needs / 2**30:.1f} GiB of the card")
    print(f"  {seconds:.1f} s (target: 15) and {ram / GB:.2f} GB of RAM (target: 2)")
    missed = seconds > 15 or ram > 2 * GB
    missed |= misses_with_one_rank()
    seconds, ram, needs = measure("70b", 8)
    print(f"Llama-70B, FSDP on 8 ranks, in {needs / 2**30:.1f} GiB of each card")
    print(f"  {seconds:.0f} s and {ram / GB:.1f} GB of RAM (target: 24)")
    return int(missed or ram > 24 * GB)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", choices=["7b", "70b"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.train:
        train(arguments.train)
    sys.exit(main())
