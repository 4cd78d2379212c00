"""Reading long traces, beside release c29bd41 on the same events. Exits with 1 on a miss.

Each trace is a real one whose steady step is repeated. Llama's steps are long, and a small model's are many.
In a varied trace, the sizes differ in every step. Usage: reading.py OLD_MEMTRACE
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import BUILD, MB, MEMTRACE, ROOT, llama_script, measure, record

SHORT, LONG = 10**7, 10**8
MOST_GROWTH, MOST_FOR_A_MILLION = 1.2, 250 * MB
CORES = os.sched_getaffinity(0)
JOBS = {
    "Llama-7B": llama_script(30),
    "a small model": [str(ROOT / "tests/programs/long_run.py"), "300", "7", "steady"],
}
# The target ratio, the events and the words. A snapshot takes about 80 bytes for each event.
COMMANDS = {
    "report": (3, LONG, ["report"]),
    "--html": (6, LONG, ["report", "--html", "-"]),
    "perfetto": (6, LONG, ["export", "--format", "perfetto", "-o", "-"]),
    "folded": (6, LONG, ["export", "--format", "folded", "-o", "-"]),
    "snapshot": (6, SHORT, ["export", "--format", "snapshot", "-o", "-"]),
}
A_MILLION = "import torch; kept = [torch.empty(128, device='cuda') for _ in range(10**6)]"


def lengthen(trace: Path, name: str, events: int, *options: str) -> Path:
    long = trace.parent.parent / name
    long.unlink(missing_ok=True)
    words: list[str | Path] = [BUILD / "bench/repeat_step", trace, long, str(events), *options]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return long


def compare(old: str, name: str, traces: tuple[Path, Path]) -> tuple[float, float, int]:
    """Seconds on one core, the ratio to the old release's, and memory. The two take turns."""
    words = COMMANDS[name][2]
    os.sched_setaffinity(0, {max(CORES)})
    first, (old_seconds, _), second = (
        measure(program, *words, trace)
        for program, trace in ((MEMTRACE, traces[0]), (old, traces[1]), (MEMTRACE, traces[0]))
    )
    os.sched_setaffinity(0, CORES)
    seconds = (first[0] + second[0]) / 2
    return seconds, old_seconds / seconds, first[1]


def tabulate(old: str, short: Path, *options: str) -> bool:
    missed, memory = False, {}
    for events in (SHORT, LONG):
        traces = (
            lengthen(short, "new", events, *options),
            lengthen(short, "old", events, "format-2", *options),
        )
        for name, (target, wanted, words) in COMMANDS.items():
            if name != "report" and (wanted != events or (options and name != "--html")):
                continue
            seconds, ratio, memory[name, events] = compare(old, name, traces)
            missed |= wanted == events and ratio < target
            on_all_cores = measure(MEMTRACE, *words, traces[0])[0]
            print(
                f"  {name:10}{events / 1e6:4.0f} M{seconds:8.2f} s{events / seconds / 1e6:8.1f} M"
                f"{ratio:12.1f} ({target}){on_all_cores:7.2f} s{memory[name, events] / MB:5.0f} MB",
                flush=True,
            )
    return missed or memory["report", LONG] > MOST_GROWTH * memory["report", SHORT]


def main(old: str) -> int:
    print(f"  {'':9}events  one core  a second  ratio (target)  {len(CORES)} cores  memory")
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        for name, arguments in JOBS.items():
            record(run, *arguments)
            (short,) = run.iterdir()
            for options in ([], ["varied"]):
                print(", ".join([name, *options]))
                missed |= tabulate(old, short, *options)
        record(run, "-c", A_MILLION)
        memory = measure(MEMTRACE, "report", run)[1]
    print(f"A million live tensors: {memory / MB:.0f} MB (target: {MOST_FOR_A_MILLION / MB:.0f})")
    return int(missed or memory > MOST_FOR_A_MILLION)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
