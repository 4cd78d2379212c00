"""What the benchmarks share."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
MEMTRACE = BUILD / "bin/memtrace"
# With no sandbox, since the jobs are our own, and the figures are to be those of the profiler alone.
ON_VGPU: list[str | Path] = [MEMTRACE, "vgpu", "--gpu", "a100-80gb", "--no-values", "--unprotected", "--"]
MB = 10**6

os.environ["USE_HUB_KERNELS"] = "NO"  # Transformers would download some.
os.environ["PYTHONPATH"] = f"{ROOT}/bench:{ROOT}/tests/programs"
os.environ["TRUTH"] = os.devnull


def llama_script(steps: int) -> list[str]:
    return ["-c", f"import llama; step = llama.build()[2]; [step() for _ in range({steps})]"]


def tracing(run: str | Path, *options: str) -> list[str | Path]:
    return [MEMTRACE, "run", "--force", "-o", run, *options, "--"]


def record(run: Path, *arguments: str, python: str = sys.executable) -> None:
    subprocess.run([*ON_VGPU, *tracing(run), python, *arguments], check=True, capture_output=True)


def measure(*command: str | Path) -> tuple[float, int]:
    """Seconds, and the peak of resident memory."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_maxrss << 10
