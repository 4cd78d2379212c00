"""Two equal jobs take turns, one under memtrace. Compares losses and times. Usage: pace.py ROUNDS"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable

from trials import RECORDING

STEPS, LAUNCHES = 5, 5000


def work() -> None:
    import torch
    from torch import nn

    def seconds_each(action: Callable[[], Any], count: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            action()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    def step() -> None:
        optimizer.zero_grad()
        loss = (model(batch) - batch).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())

    torch.manual_seed(0)
    with torch.device("cuda"):
        # Only operators that give the same bits on every run.
        layers = (
            layer for _ in range(12) for layer in (nn.LayerNorm(1024), nn.Linear(1024, 1024), nn.GELU())
        )
        model, batch, tiny = nn.Sequential(*layers), torch.randn(4096, 1024), torch.zeros(1 << 17)
    optimizer = torch.optim.AdamW(model.parameters())
    losses: list[Any] = []
    for _ in sys.stdin:
        times = {"step": seconds_each(step, STEPS), "launch": seconds_each(tiny.zero_, LAUNCHES)}
        print(json.dumps({**times, "loss": losses.pop().item().hex()}), flush=True)


def take_turn(job: subprocess.Popen[str]) -> Any:
    assert job.stdout
    print(file=job.stdin, flush=True)
    return json.loads(job.stdout.readline())


def compare(rounds: int) -> None:
    jobs = {
        name: subprocess.Popen(
            [*launcher, sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        for name, launcher in (("alone", ()), ("recorded", RECORDING))
    }
    turns: dict[str, list[Any]] = {name: [] for name in jobs}
    for number in range(rounds + 1):
        for name in sorted(jobs, reverse=number % 2 == 1):
            turns[name].append(take_turn(jobs[name]))
    for job in jobs.values():
        job.communicate()
    Path("turns.json").write_text(json.dumps(turns))
    if any(one["loss"] != other["loss"] for one, other in zip(*turns.values())):
        sys.exit("The losses differ under memtrace.")

    def medians(key: str, scale: float) -> str:
        # The first round warms up.
        return " and ".join(
            f"{statistics.median(t[key] for t in each[1:]) * scale:.1f}" for each in turns.values()
        )

    step, launch = medians("step", 1e3), medians("launch", 1e6)
    print(f"same losses; alone and recorded: {step} ms a step, {launch} us a launch")


compare(int(sys.argv[1])) if sys.argv[1:] else work()
