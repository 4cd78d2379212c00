"""What searching for holders adds to a job that leaks, and so is searched most. Exits with 1 on a miss."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile

from common import MEMTRACE, ON_VGPU, tracing

LONGEST_PAUSE, SECONDS = 1, 60

# Prints its slowest step, and the CPU time of the threads that are not its own.
JOB = """
import gc, os, sys, time, torch, transformers
gc.disable()
texts = [[str(n), {"n": [n]}] for n in range(int(sys.argv[1]))]
config = transformers.LlamaConfig(num_hidden_layers=8)
with torch.device("cuda"):
    model = transformers.LlamaForCausalLM(config).bfloat16()
optimizer, kept, steps = torch.optim.SGD(model.parameters()), [], []
tokens = torch.ones(1, 512, dtype=torch.long, device="cuda")
torch.autograd.set_multithreading_enabled(False)
others, end = time.process_time() - time.thread_time(), time.monotonic() + int(sys.argv[2])
while (start := time.monotonic()) < end:
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    kept.append(torch.empty(1 << 20, device="cuda"))
    steps.append(time.monotonic() - start)
print(max(steps[1:]), time.process_time() - time.thread_time() - others, flush=True)
os._exit(0)
"""


def measure(run: str, texts: int, searches: bool) -> list[float]:
    words = [str(word) for word in (*ON_VGPU, *tracing(run), sys.executable, "-c", JOB, texts, SECONDS)]
    variables = os.environ | {"MEMTRACE_HOLDERS": str(int(searches))}
    output = subprocess.check_output(words, stderr=subprocess.DEVNULL, env=variables)
    return [float(word) for word in output.split()]


def main() -> int:
    print(f"Over {SECONDS} s (targets: pauses of {LONGEST_PAUSE} s; 0.5 s and 1% of the time in all)")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        run = f"{scratch}/run"
        for texts in 0, 3_000_000:
            (_, without), (pause, seconds) = (measure(run, texts, searches) for searches in (False, True))
            report = json.loads(subprocess.check_output([MEMTRACE, "report", run, "--json"]))
            searches = report["gpus"][0]["holders"]
            rows = searches[-1]["rows"]
            traced = sum(row["bytes"] for row in rows if row["path"]) / sum(row["bytes"] for row in rows)
            print(
                f"  {3 * texts:10,} more objects: {len(searches)} searches took {seconds - without:.2f} s, "
                f"the slowest step {pause:.2f} s, and the last traced {traced:.1%}"
            )
            worst = max(worst, pause)
    return int(worst > LONGEST_PAUSE)


if __name__ == "__main__":
    sys.exit(main())
