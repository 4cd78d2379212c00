"""Repeats on the virtual GPU what others measured on real cards, and rewrites the table in docs/fit.md.

A job's result is kept until its script, its packages or the virtual GPU change.
Exits with 1 if the target is missed.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import BUILD, MEMTRACE, ROOT
from published_rows import METRICS, MIB, ROWS, SOURCES, Row

CLOSE, SHARE_CLOSE, LOWEST = 0.02, 0.9, -0.05
PAGE = ROOT / "docs/fit.md"
START, END = "<!-- scripts/bench published writes from here -->\n", "<!-- to here -->\n"
RESULTS = BUILD / "published"


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def fingerprint(row: Row) -> str:
    files = [ROOT / row.job.split()[0], *sorted((ROOT / "vgpu").rglob("*"))]
    files += [ROOT / f"scripts/requirements/{name}.txt" for name in ("torch-cu12", row.packages) if name]
    return digest(*(file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc"))


def run(row: Row) -> Any:
    """What the job wrote, or None if it failed."""
    print(f"Running {row.job}", file=sys.stderr, flush=True)
    environments = Path(sys.prefix).parent
    packages = environments.glob(f"{row.packages}/lib/python3*/site-packages") if row.packages else ()
    script, *arguments = row.job.split()
    with tempfile.TemporaryDirectory() as scratch:
        truth = Path(scratch, "truth")
        path = os.pathsep.join([str(ROOT / "tests/programs"), *map(str, packages)])
        machine = [str(MEMTRACE), "vgpu", "--gpu", row.card.virtual, "--unprotected", "--"]
        # Tuning takes memory, and Inductor skips it for what it has cached.
        job = ["env", f"TORCHINDUCTOR_CACHE_DIR={scratch}", sys.executable, str(ROOT / script), *arguments]
        variables = {**os.environ, "TRUTH": str(truth), "PYTHONPATH": path, "HF_HUB_OFFLINE": "1"}
        result = subprocess.run(machine + job, env=variables, capture_output=True, text=True)
        if result.returncode == 0:
            return json.loads(truth.read_text())
    print(result.stderr[-2000:], file=sys.stderr)
    return None


def result_of(row: Row, words: list[str], ran: dict[Path, Any]) -> Any:
    file = RESULTS / f"{digest(row.job.encode(), row.card.virtual.encode())}.json"
    if file in ran:
        return ran[file]
    kept, inputs = json.loads(file.read_text()) if file.exists() else {}, fingerprint(row)
    is_named = any(word.lower() in f"{row.source} {row.setup} {row.job}".lower() for word in words)
    if is_named or (not words and kept.get("inputs") != inputs):
        ran[file] = run(row)
        kept = {"inputs": inputs, "result": ran[file]} if ran[file] else {}
        file.write_text(json.dumps(kept))
    return kept.get("result")


def error_of(row: Row, result: Any) -> float:
    return float(result[row.metric] / row.published - 1)


def percent(error: float) -> str:
    return f"{error:+.1%}" if abs(error) >= 0.0005 else "0.0%"


def line(row: Row, result: Any) -> str:
    error = error_of(row, result)
    cells = [
        f"[{row.source}]",
        row.card.label,
        row.setup + " †" * row.is_fitted,
        METRICS[row.metric],
        f"{row.published / MIB:,.0f}",
        f"{result[row.metric] / MIB:,.0f}",
        percent(error) if abs(error) <= CLOSE else f"**{percent(error)}**",
    ]
    return f"| {' | '.join(cells)} |"


def tally(errors: list[float]) -> str:
    close, low = sum(abs(error) <= CLOSE for error in errors), sum(error < LOWEST for error in errors)
    return (
        f"{close} of {len(errors)} ({close / len(errors):.0%}) are within {CLOSE:.0%}, and {low} more than "
        f"{-LOWEST:.0%} low. Errors run from {percent(min(errors))} to {percent(max(errors))}."
    )


def is_on_target(errors: list[float]) -> bool:
    return sum(abs(error) <= CLOSE for error in errors) >= SHARE_CLOSE * len(errors) and min(errors) >= LOWEST


def table(results: dict[Row, Any]) -> str:
    errors = [error_of(*each) for each in results.items()]
    unfitted = [error_of(row, result) for row, result in results.items() if not row.is_fitted]
    reserved = [
        result["max_reserved"] / row.also_reserved - 1 for row, result in results.items() if row.also_reserved
    ]
    lines = [
        "| Source | Card | Set-up | Metric | Published, MiB | Predicted, MiB | Error |",
        "|---|---|---|---|--:|--:|--:|",
        *(line(*each) for each in results.items()),
        "",
        f"- **All rows:** {tally(errors)}",
        f"- **Without the rows marked †:** {tally(unfitted)}",
        f"- **The target,** {SHARE_CLOSE:.0%} of rows within {CLOSE:.0%} and none more than "
        f"{-LOWEST:.0%} low, is {'met' if is_on_target(errors) else 'not met'}.",
        f"- **Peak reserved,** where a source gives it beside the row's figure: {tally(reserved)}",
        "",
        *(f"[{name}]: {address}" for name, address in SOURCES.items()),
    ]
    return "\n".join(lines) + "\n"


def main(words: list[str]) -> int:
    RESULTS.mkdir(exist_ok=True)
    ran: dict[Path, Any] = {}
    results = {row: result_of(row, words, ran) for row in ROWS}
    if words and not ran:
        sys.exit(f"No row mentions {' or '.join(words)}.")
    if missing := [row for row, result in results.items() if not result]:
        print(*(line(row, result) for row, result in results.items() if result), sep="\n")
        sys.exit(f"{len(missing)} rows failed or have never run, so {PAGE.name} is left as it is.")
    text = table(results)
    print(text, end="")
    before, rest = PAGE.read_text().split(START)
    PAGE.write_text(f"{before}{START}\n{text}\n{END}{rest.split(END)[1]}")
    return int(not is_on_target([error_of(*each) for each in results.items()]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows that mention one, and keep the rest")
    sys.exit(main(parser.parse_args().words))
