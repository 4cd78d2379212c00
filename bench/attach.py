"""What Llama-7B pays for being dormant, and for an attach. Exits with 1 if either misses its target.

A hold is taken as the most that any one step is slowed, from before the command starts until after it has
ended. That is an upper bound, since a step may have several holds, and the cost of recording besides.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import MEMTRACE
from overhead import Contender, added_seconds, answer_of, run_set

LONGEST_HOLD, MOST_WHEN_DORMANT = 0.2, 0.01
STEPS_AROUND_AN_ATTACH = 60


def attach(process: subprocess.Popen[str], *limit: str) -> None:
    with tempfile.TemporaryDirectory() as run:
        command = [str(MEMTRACE), "attach", "--pid", str(process.pid), "-o", run, *limit]
        subprocess.run(command, check=True, capture_output=True, timeout=60)


class Detached(Contender):
    def warm_up(self, process: subprocess.Popen[str]) -> None:
        super().warm_up(process)
        attach(process, "--duration", "0.01")


def dormant() -> Contender:
    return Contender("dormant", traced=True, options=("--dormant",))


def measure_holds(contender: Contender, run: Path, cycles: int) -> list[float]:
    holds = []
    with contender.start(run, real=False) as process:
        contender.warm_up(process)
        usual, _ = contender.train(process, 20)
        for _ in range(cycles):
            contender.ask(process, STEPS_AROUND_AN_ATTACH)
            attach(process, "--steps", "3")
            holds.append(max(answer_of(process)["seconds"]) - usual)
    return holds


def main(cycles: int, sets: int, rounds: int) -> int:
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        print(f"Longest hold (target: {LONGEST_HOLD * 1e3:.0f} ms)")
        print(f"{'':26}{'first':>10}{'median':>10}{'worst':>10}")
        for route, contender in (("woken", dormant()), ("injected", Contender("plain"))):
            holds = measure_holds(contender, run, cycles)
            figures = (holds[0], statistics.median(holds), max(holds))
            print(f"{route:26}" + "".join(f"{hold * 1e3:7.0f} ms" for hold in figures))
            missed |= max(holds) > LONGEST_HOLD

        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        plain, twin = Contender("no recorder"), Contender("no recorder, again")
        sleepers = [dormant(), Detached("injected, then left")]
        for _ in range(sets):
            run_set([plain, twin, *sleepers], run, rounds, real=False)

    step = statistics.median(plain.turns)
    print(f"\nAdded to a step of {step * 1e3:.1f} ms (target: {MOST_WHEN_DORMANT:.0%})")
    print(f"Medians of {sets * rounds} rounds")
    for contender in [*sleepers, twin]:
        print(f"{contender.name:26}{added_seconds(contender, plain) / step:+10.2%}")
    return int(missed or max(added_seconds(each, plain) for each in sleepers) / step > MOST_WHEN_DORMANT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=10, help="attaches by each route")
    parser.add_argument(
        "--sets", type=int, default=12, help="how many times the processes are started afresh"
    )
    parser.add_argument("--rounds", type=int, default=8, help="turns for each contender, in each set")
    sys.exit(main(**vars(parser.parse_args())))
