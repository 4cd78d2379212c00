"""What a run shows, as Python objects that also draw themselves in a notebook."""

from __future__ import annotations

import csv
import html
import json
import os
from typing import Any, TypedDict, Union

from .command import run_command

RunPath = Union[str, "os.PathLike[str]"]

PAGE_HEIGHT = 720


class Finding(TypedDict):
    """A cause of high memory use. docs/json.md gives the fields."""

    kind: str
    alarm: bool
    rank: int
    bytes: int
    text: str
    site: dict[str, Any] | None
    holder: dict[str, Any] | None
    advice: list[dict[str, Any]]


def as_html(text: str, page: str, is_open: bool) -> str:
    """The sandbox keeps the page and the notebook apart. An untrusted notebook shows only the text."""
    return (
        f"<pre>{html.escape(text)}</pre>"
        f"<details{' open' if is_open else ''}><summary>Timeline, flamegraph and all findings</summary>"
        f'<iframe title="memtrace" sandbox="allow-scripts" width="100%" height="{PAGE_HEIGHT}" '
        f'style="border: 0" srcdoc="{html.escape(page)}"></iframe></details>'
    )


class Reading:
    """What a subcommand says of some runs. The text and the page are made when they are asked for."""

    json: dict[str, Any]

    def __init__(self, subcommand: str, runs: list[RunPath], rank: int | None, at: str | None) -> None:
        self._runs = runs  # A temporary run lasts as long as this does.
        self._paths = [os.path.abspath(run) for run in runs]
        choices = {"rank": rank, "at": at}
        self._words = [
            subcommand,
            *(f"--{name}={value}" for name, value in choices.items() if value is not None),
        ]
        self.json = json.loads(self._output("--json"))

    def _output(self, *options: str) -> str:
        return run_command(*self._words, *options, *self._paths).stdout

    def html(self) -> str:
        """The whole page, as `--html` writes it."""
        return self._output("--html=-")

    def __str__(self) -> str:
        return self._output().rstrip()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {' and '.join(self._paths)}>"

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text(str(self))


class Report(Reading):
    """What held the memory of one run. `json` is the whole of `memtrace report --json`."""

    @property
    def peak(self) -> int:
        """The highest `max_memory_allocated()` of any rank, in bytes; with no GPU, of CPU tensors."""
        return max(int(device["max_allocated"]) for device in self.json["gpus"] or self.json["cpus"])

    @property
    def findings(self) -> list[Finding]:
        """The most important first."""
        return list(self.json["findings"])

    def brief(self) -> str:
        """The peak or the OOM, its main cause and its best cure."""
        return self._output("--brief").rstrip()

    def _repr_html_(self) -> str:
        return as_html(self.brief(), self.html(), is_open=True)


class Diff(Reading):
    """Why two runs differ. `json` is the whole of `memtrace diff --json`."""

    @property
    def change(self) -> int:
        """The second run's peak less the first's, in bytes."""
        return int(self.json["change"])

    def _repr_html_(self) -> str:
        return as_html(str(self), self.html(), is_open=True)


def report(run: RunPath, *, rank: int | None = None, at: str | None = None) -> Report:
    """Reads a `Run`, a run's folder, or a snapshot. `rank` and `at` are the command's options."""
    return Report("report", [run], rank, at)


def diff(first: RunPath, second: RunPath, *, rank: int | None = None, at: str | None = None) -> Diff:
    """Compares two runs."""
    return Diff("diff", [first, second], rank, at)


def steps(run: RunPath) -> list[dict[str, int]]:
    """A row for each rank and step: `rank`, `step`, `max_allocated`, `max_reserved`, and each role."""
    lines = run_command("export", "--format=csv", "--output=-", os.path.abspath(run)).stdout.splitlines()
    return [{name: int(value) for name, value in row.items() if value} for row in csv.DictReader(lines)]
