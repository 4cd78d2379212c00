"""Times memtrace beside PyTorch's own recorder, on Llama-7B, in one run.

Each contender is a process of its own on the virtual GPU, where kernels take no time: the worst case for
a tracer. They take turns on one core, a few steps at a time, so that drift in the machine's speed meets
them all alike. Processes also differ a little for no reason but their memory layout, so there are several
sets of them. Exits with 1 if memtrace adds more than 0.15 of what stacks="all" adds.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common import MEMTRACE, ON_VGPU, tracing

TARGET, MOST_BYTES = 0.15, 6
WARM_UP_STEPS = 10
STEPS_A_TURN = 5

# On a real card all four contenders must fit at once, in 13 GiB each.
LAYERS, LAYERS_ON_REAL_GPU = 32, 6


@dataclass
class Contender:
    name: str
    traced: bool = False
    stacks: str | None = None
    options: tuple[str, ...] = ()  # of memtrace run
    turns: list[float] = field(default_factory=list)  # mean seconds a step

    def start(self, run: Path, real: bool) -> subprocess.Popen[str]:
        tracer = tracing(run, *self.options) if self.traced else []
        layers = LAYERS_ON_REAL_GPU if real else LAYERS
        worker = [sys.executable, str(Path(__file__).with_name("worker.py")), str(layers)]
        gpu = [] if real else ON_VGPU
        with (run.parent / "log").open("a") as log:
            return subprocess.Popen(
                [*gpu, *tracer, *worker],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def ask(self, process: subprocess.Popen[str], steps: int) -> None:
        print(json.dumps({"steps": steps, "stacks": self.stacks}), file=process.stdin, flush=True)

    def train(self, process: subprocess.Popen[str], steps: int) -> tuple[float, int]:
        """Seconds and allocations a step."""
        self.ask(process, steps)
        answer = answer_of(process)
        return statistics.mean(answer["seconds"]), answer["allocations"] // steps

    def warm_up(self, process: subprocess.Popen[str]) -> None:
        self.train(process, WARM_UP_STEPS)


def answer_of(process: subprocess.Popen[str]) -> Any:
    assert process.stdout
    return json.loads(process.stdout.readline())


def run_set(contenders: list[Contender], run: Path, rounds: int, real: bool) -> int:
    """Returns the allocations in one step."""
    processes = [contender.start(run, real) for contender in contenders]
    entries = list(zip(contenders, processes))
    allocations = 0
    try:
        for contender, process in entries:
            contender.warm_up(process)
        for number in range(rounds):
            first = number % len(entries)
            for contender, process in entries[first:] + entries[:first]:
                seconds, allocations = contender.train(process, STEPS_A_TURN)
                contender.turns.append(seconds)
    except (json.JSONDecodeError, BrokenPipeError):
        sys.exit(f"A worker died:\n{(run.parent / 'log').read_text()}")
    finally:
        for process in processes:
            process.communicate()
    return allocations


def added_seconds(contender: Contender, baseline: Contender) -> float:
    return statistics.median(ours - plain for ours, plain in zip(contender.turns, baseline.turns))


def main(sets: int, rounds: int, real: bool) -> int:
    if not real:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    plain, ours = Contender("no recorder"), Contender("memtrace", traced=True)
    theirs = Contender('PyTorch, stacks="all"', stacks="all")
    contenders = [plain, ours, Contender('PyTorch, stacks="python"', stacks="python"), theirs]
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        for _ in range(sets):
            allocations = run_set(contenders, run, rounds, real)
        gpu = json.loads(subprocess.check_output([MEMTRACE, "report", run, "--json"]))["gpus"][0]
        trace_bytes = sum(trace.stat().st_size for trace in run.iterdir())

    step = statistics.median(plain.turns)
    model = f"{LAYERS_ON_REAL_GPU} layers of Llama-7B on {gpu['name']}" if real else "Llama-7B"
    print(f"{model}: {allocations} allocations and {step * 1e3:.1f} ms a step")
    print(f"Medians of {sets * rounds} rounds\n")
    print(f"{'':26}{'step time':>10}{'added per allocation':>23}")
    for contender in contenders[1:]:
        added = added_seconds(contender, plain)
        print(f"{contender.name:26}{1 + added / step:9.2f}x{added / allocations * 1e6:20.2f} us")
    ratio = added_seconds(ours, plain) / added_seconds(theirs, plain)
    size = trace_bytes / gpu["allocations"]
    print(
        f"\nTrace: {size:.1f} bytes an allocation, over {gpu['steps']} steps (target: at most {MOST_BYTES})"
    )
    print(f'memtrace adds {ratio:.2f} of the time that stacks="all" adds (target: at most {TARGET:.2f})')
    # Behind real kernels, both costs may be lost in the noise.
    return int(not real and (ratio > TARGET or size > MOST_BYTES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=3, help="how many times the processes are started afresh")
    parser.add_argument("--rounds", type=int, default=12, help="turns for each contender, in each set")
    parser.add_argument("--real", action="store_true", help="use the machine's GPU, with a smaller model")
    sys.exit(main(**vars(parser.parse_args())))
