"""Attaches to a job, and holds the peak against PyTorch's. Usage: attaching.py dormant|injected"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from trials import MEMTRACE, python


def step(job: subprocess.Popen[str]) -> Any:
    assert job.stdout
    print("step", file=job.stdin, flush=True)
    return json.loads(job.stdout.readline())


launcher = [MEMTRACE, "run", "--dormant", "-o", "dormant", "--"] if sys.argv[1] == "dormant" else []
command = [*launcher, *python("tests/programs/stepper.py")]
report = Path("report.json")
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
    step(job)
    with report.open("w") as output:
        options = ["--pid", str(job.pid), "--steps", "2", "-o", "attached", "--json"]
        attach = subprocess.Popen([MEMTRACE, "attach", *options], stdout=output)
    while attach.poll() is None:
        step(job)
    theirs = step(job)
Path("counters.jsonl").write_text(json.dumps(theirs) + "\n")
if job.returncode != 0:
    sys.exit(f"The job ended with status {job.returncode}.")
if attach.returncode != 0:
    sys.exit(attach.returncode)  # It has said why.
ours = json.loads(report.read_text())["gpus"][0]
if ours["max_allocated"] != theirs["max_allocated"]:
    sys.exit(f"The peak is {ours['max_allocated']}, but PyTorch has {theirs['max_allocated']}.")
print("the peak equals PyTorch's, and the job went on")
