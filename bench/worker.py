"""Trains Llama-7B on demand for overhead.py: one line of JSON in, one line out."""

import json
import sys
import time

import llama
import torch


def allocations() -> int:
    return int(torch.cuda.memory_stats()["allocation.all.allocated"])


def main() -> None:
    _, _, step = llama.build(layers=int(sys.argv[1]))
    for line in sys.stdin:
        request = json.loads(line)
        if request["stacks"]:
            torch.cuda.memory._record_memory_history(stacks=request["stacks"])
        before, seconds = allocations(), []
        for _ in range(request["steps"]):
            start = time.perf_counter()
            step()
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
        if request["stacks"]:
            torch.cuda.memory._record_memory_history(enabled=None)
        print(json.dumps({"seconds": seconds, "allocations": allocations() - before}), flush=True)


if __name__ == "__main__":
    main()
