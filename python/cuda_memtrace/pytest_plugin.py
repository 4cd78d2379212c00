"""The marker limit_gpu_memory. pytest loads this wherever the wheel is installed."""

from __future__ import annotations

import functools
import gc
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import pytest

from . import library
from .command import NEGATIVE_VERDICT, Error, run_command
from .recording import Run, record

MARKER = "limit_gpu_memory"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{MARKER}(size): fail if tensors on a GPU peak above that, such as '2GiB'"
    )


def limit_of(marker: pytest.Mark) -> str:
    given = [*marker.args, *marker.kwargs.values()]
    if len(given) != 1 or not isinstance(given[0], (str, int)):
        pytest.fail(f"{MARKER} takes one size, as in {MARKER}('2GiB').", pytrace=False)
    try:
        run_command("check", f"--max-peak={given[0]}", os.devnull)  # It reads the size before the run.
    except Error as error:
        if "--max-peak" in str(error):
            pytest.fail(f"{MARKER}: {str(error).replace('--max-peak', 'the marker')}", pytrace=False)
    return str(given[0])


def keep(run: Run) -> Path:
    """The folder outlasts the virtual GPU's sandbox, as any named run does."""
    folder = Path(tempfile.gettempdir(), f"memtrace-{secrets.token_hex(4)}")
    real = library.real_folder(folder)
    real.mkdir(mode=0o700)
    shutil.copy(run, real)
    return folder


def judge(run: Run, limit: str) -> str | None:
    """Why the test fails, or None. With no GPU the limit proves nothing, so the test must not pass."""
    if not sys.modules["torch"].cuda.is_available():
        pytest.skip(
            f"it ran, but {MARKER} needs a GPU. For a virtual one: memtrace vgpu --gpu h100 -- pytest"
        )
    if not sys.modules["torch"].cuda.is_initialized():
        return None
    try:
        if not any(gpu["max_allocated"] for gpu in run.report().json["gpus"]):
            return None
        verdict = run_command("check", f"--max-peak={limit}", run)
    except Error as error:
        return f"{MARKER}: {error}"
    if verdict.returncode != NEGATIVE_VERDICT:
        return None
    headline = " ".join(verdict.stdout.removeprefix("FAIL: ").split()).partition(". ")[0].rstrip(".")
    breakdown = str(run.report()).rpartition("\nNext:")[0].rstrip()
    return f"{MARKER}: {headline}.\n\n{breakdown}\n\nFor more: memtrace report {keep(run)}"


def run_within(test: Callable[[], None], marker: pytest.Mark) -> None:
    __tracebackhide__ = True
    limit = limit_of(marker)
    gc.collect()  # What earlier tests left in cycles would count against this one.
    with record() as run:
        test()
    if complaint := judge(run, limit):
        pytest.fail(complaint, pytrace=False)


def pytest_runtest_setup(item: pytest.Item) -> None:
    marker = item.get_closest_marker(MARKER)
    if marker and not isinstance(item.runtest, functools.partial):  # A flaky test is set up again.
        item.runtest = functools.partial(run_within, item.runtest, marker)  # type: ignore[method-assign]
