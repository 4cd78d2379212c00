"""Runs the trials within a budget of time, and leaves their traces, counters and output in one archive."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trials import MEMTRACE, ROOT, Part, Trial, parts

IS_VIRTUAL = "MEMTRACE_VGPU_COUNT" in os.environ
COUNTERS = ("allocations", "max_allocated", "max_reserved")
SHORTEST_TRIAL = 5  # seconds

Outcome = tuple[str, str]


def describe_machine() -> dict[str, Any]:
    """From another process, so that this one holds nothing on the card."""
    result = subprocess.run([sys.executable, Path(__file__).with_name("machine.py")], stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(2)
    version = subprocess.check_output([MEMTRACE, "--version"], text=True).strip()
    return {"virtual": IS_VIRTUAL, "memtrace": version, **json.loads(result.stdout)}


def headline(machine: dict[str, Any]) -> str:
    cards = f"{len(machine['gpus'])} x {machine['gpus'][0]['name']}, with PyTorch {machine['torch']}"
    if IS_VIRTUAL:
        return f"This ran on the VIRTUAL GPU ({cards}). It settles nothing about a real card."
    return f"This ran on a real GPU ({cards})."


def stop(job: subprocess.Popen[bytes]) -> None:
    """Gently first, since torchrun's ranks have groups of their own and only it can end them."""
    for how in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, how)
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(5)


def execute(trial: Trial, folder: Path, seconds: float) -> int | None:
    """The exit status, or None if time ran out."""
    paths = [os.environ.get("PYTHONPATH"), str(ROOT / "tests/programs"), str(ROOT / "examples")]
    with tempfile.TemporaryDirectory() as cache, (folder / "output.txt").open("w") as output:
        variables = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "TRUTH": str(folder / "counters.jsonl"),
            "TORCHINDUCTOR_CACHE_DIR": cache,  # So that each run tunes its kernels, as a first one does.
        }
        job = subprocess.Popen(
            trial.command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            return job.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            stop(job)


def compare_totals(folder: Path) -> Outcome:
    report = subprocess.run([MEMTRACE, "report", folder / "run", "--json"], capture_output=True, timeout=60)
    if report.returncode != 0:
        return "FAILED", f"no report: {report.stderr.decode().strip()}"
    (folder / "report.json").write_bytes(report.stdout)
    if not (folder / "counters.jsonl").exists():
        return "ok", "recorded"
    theirs = json.loads((folder / "counters.jsonl").read_text().splitlines()[-1])
    if not theirs.get("allocations"):
        return "ok", "recorded"
    ours = max(json.loads(report.stdout)["gpus"], key=lambda gpu: gpu["allocations"])
    wrong = [
        f"{key} is {ours[key]}, but PyTorch has {theirs[key]}" for key in COUNTERS if ours[key] != theirs[key]
    ]
    return ("FAILED", "; ".join(wrong)) if wrong else ("ok", "totals equal PyTorch's")


def count_figures(file: Path) -> Outcome:
    """An error is a finding too, as when a workspace does not fit, unless there is nothing else."""
    calls = [json.loads(line)["first"] for line in file.read_text().splitlines()]
    errors = sum("error" in call for call in calls)
    return "ok" if errors < len(
        calls
    ) else "FAILED", f"{len(calls)} operators, of which {errors} raised an error"


def attempt(trial: Trial, folder: Path, seconds: float) -> Outcome:
    if seconds < SHORTEST_TRIAL:
        return "untried", "no time was left"
    folder.mkdir(parents=True)
    status = execute(trial, folder, min(seconds, trial.seconds))
    output = (folder / "output.txt").read_text(errors="replace").strip()
    # A recording ends with memtrace's own summary, which does not say what went wrong.
    lines = [line for line in output.splitlines() if not line.startswith("memtrace: peak")]
    last_line = lines[-1][:200] if lines else ""
    if status is None:
        return (
            ("cut", "no time was left") if seconds < trial.seconds else ("FAILED", "it did not end in time")
        )
    # A card that is too small for a job still tests the totals.
    is_too_large = status != 0 and "OutOfMemoryError" in output and (folder / "counters.jsonl").exists()
    if (
        status not in ((-signal.SIGKILL, 128 + signal.SIGKILL) if trial.is_killed else (0,))
        and not is_too_large
    ):
        return "FAILED", f"status {status}: {last_line}"
    if "run" not in trial.command:
        return "ok", last_line
    outcome, detail = compare_totals(folder)
    if outcome == "ok" and (folder / "figures.jsonl").exists():
        return count_figures(folder / "figures.jsonl")
    return outcome, detail + ", up to an OOM" * is_too_large


def survey(chosen: list[Part], folder: Path, seconds: float) -> Iterator[tuple[str, float, Outcome]]:
    deadline, whole = time.monotonic(), sum(part.share for part in chosen)
    for part in chosen:
        deadline += seconds * part.share / whole
        for trial in part.trials:
            name, start = f"{part.name}/{trial.name}", time.monotonic()
            try:
                outcome = attempt(trial, folder / name, deadline - start)
            except Exception as error:  # Time on the card is worth more than any one trial.
                outcome = "FAILED", repr(error)
            yield name, time.monotonic() - start, outcome


def choose(gpus: int, words: list[str]) -> list[Part]:
    chosen = []
    for part in parts(gpus):
        trials = [each for each in part.trials if any(w in f"{part.name}/{each.name}" for w in words or [""])]
        if trials:
            chosen.append(Part(part.name, part.share, trials))
    return chosen


def main(words: list[str], minutes: float, output: Path) -> int:
    machine = describe_machine()
    name = f"{'virtual' if IS_VIRTUAL else 'real'}-card-{time.strftime('%Y%m%d-%H%M%S')}"
    lines = [headline(machine)]
    print(lines[0].replace("This ran", "This runs"), flush=True)
    for hangup in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(hangup, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        folder.mkdir()
        (folder / "machine.json").write_text(json.dumps(machine, indent=1))
        try:
            for trial, seconds, (outcome, detail) in survey(
                choose(len(machine["gpus"]), words), folder, 60 * minutes
            ):
                lines.append(f"{outcome:8}{trial:30}{seconds:4.0f} s  {detail}")
                print(lines[-1], flush=True)
        except KeyboardInterrupt:
            lines.append("FAILED  It was interrupted.")
        finally:
            (folder / "summary.txt").write_text("\n".join(lines) + "\n")
            archive = shutil.make_archive(str(output.resolve() / name), "gztar", scratch, name)
    print(f"{lines[0]}\nThe archive is {archive}")
    return int(any(line.startswith("FAILED") for line in lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/real-card", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the trials whose names have one of these")
    parser.add_argument("--python", help="the interpreter that has PyTorch (default: python3)")
    parser.add_argument("--virtual", metavar="CARD", help="run on two virtual GPUs of this kind")
    parser.add_argument("--minutes", type=float, default=10, help="the budget (default: 10)")
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="the folder for the archive")
    parser.add_argument("--list", action="store_true", help="only name the trials")
    given = parser.parse_args()
    names = [f"{part.name}/{trial.name}" for part in choose(1, given.words) for trial in part.trials]
    if given.python or given.virtual:  # The shell script takes these, but only as two words.
        parser.error("write --python and --virtual in full, with a space before the value")
    if not names:
        parser.error("no trial has such a name. See --list.")
    if not given.output.is_dir() or not os.access(given.output, os.W_OK):
        parser.error(f"{given.output} is not a folder that can be written")
    if given.list:
        print(*names, sep="\n")
    else:
        sys.exit(main(given.words, given.minutes, given.output))
