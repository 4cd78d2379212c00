"""What scripts/real-card runs, in order of worth."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MEMTRACE = str(ROOT / "build/bin/memtrace")
RECORDING = (MEMTRACE, "run", "-o", "run", "--")


@dataclass(frozen=True)
class Trial:
    name: str
    command: tuple[str, ...]
    seconds: int = 45  # At most, so that one that hangs leaves time for the rest.
    is_killed: bool = False


@dataclass(frozen=True)
class Part:
    name: str
    share: float  # Of the time. What a part leaves goes to the next.
    trials: list[Trial]


def python(line: str) -> tuple[str, ...]:
    """Scripts are named from the root."""
    return (sys.executable, *(str(ROOT / word) if word.endswith(".py") else word for word in line.split()))


def recorded(name: str, line: str, seconds: int = 45, allocator: str = "") -> Trial:
    settings = ("env", f"PYTORCH_CUDA_ALLOC_CONF={allocator}") if allocator else ()
    return Trial(name, (*settings, *RECORDING, *python(line)), seconds)


def example(line: str) -> Trial:
    name = line.replace(".py", "").replace(" ", "-")
    return recorded(name, f"bench/card/counted.py examples/{line}")


def exactness() -> list[Trial]:
    killed = python("bench/card/counted.py --kill tests/programs/convolutions.py")
    return [
        Trial("doctor", (MEMTRACE, "doctor", "--python", sys.executable), 90),
        Trial("same-results", python("bench/card/pace.py 1")),
        recorded("threads", "tests/programs/threaded.py 20 own_models:4"),
        Trial("attach-dormant", python("bench/card/attaching.py dormant")),
        Trial("attach-by-ptrace", python("bench/card/attaching.py injected")),
        recorded("pinned", "bench/card/counted.py examples/offload_init.py"),
        recorded("shared", "bench/card/counted.py examples/shared_growth.py leak"),
        recorded("graph", "tests/programs/allocator.py graph"),
        Trial("killed", (*RECORDING, *killed), is_killed=True),
        recorded("compiled", "tests/programs/compiled.py default", 90),
        recorded("compiled-graphs", "tests/programs/compiled.py reduce-overhead", 60),
    ]


def cases() -> list[Trial]:
    wastes = ("cached_casts", "late_zero_grad", "named_logits", "whole_batch", "retry_in_handler")
    caches = ("new_streams", "pool_for_each_graph", "waiting_block", "rising_sizes")
    return [
        *map(example, ("ema.py", "flat_buffer_oom.py", "lora.py lora")),
        recorded("expandable", "tests/programs/averaged.py", allocator="expandable_segments:True"),
        recorded("nanogpt", "tests/programs/published.py nanogpt"),
        recorded("digits", "bench/setups/digits.py"),
        recorded("autotuned", "tests/programs/autotuned.py padding", 60),
        *(recorded(job, f"bench/card/counted.py tests/programs/reserving.py {job}") for job in caches),
        *(recorded(job, f"bench/card/counted.py tests/programs/wastes.py {job}") for job in wastes),
    ]


def workspaces() -> list[Trial]:
    # A process each, since cuDNN's choice for a shape is cached, and a library may take its process down.
    sweeps = ("convolutions", "starved", "recurrent", "transforms", "solvers", "benchmarked")
    return [recorded(sweep, f"bench/card/workspaces.py {sweep}", 60) for sweep in sweeps]


def parts(gpus: int) -> list[Part]:
    launcher = f"-m torch.distributed.run --standalone --nproc-per-node {min(gpus, 8)}"
    return [
        Part("exact", 0.35, exactness()),
        Part("cases", 0.25, cases()),
        Part("workspace", 0.25, workspaces()),
        Part("unannounced", 0.08, [recorded("stages", f"{launcher} bench/card/unannounced.py", 90)]),
        Part("overhead", 0.07, [Trial("interleaved", python("bench/card/pace.py 12"), 60)]),
    ]
