"""Records a block of code, in a process that need not have been started by memtrace."""

from __future__ import annotations

import atexit
import contextlib
import os
import shlex
import shutil
import socket
import sys
import tempfile
import threading
import time
import weakref
from pathlib import Path
from types import TracebackType

from . import library
from .command import Error, run_command
from .reports import Report, RunPath, report, steps

EARLIER = "earlier"  # The folder, in a run's own, to which its earlier traces move.
IMPORTED_AT = time.time()

lock = threading.RLock()
open_runs: list[Run] = []  # Outermost first.
os.register_at_fork(after_in_child=open_runs.clear)


def is_oom(error: BaseException | None) -> bool:
    """Whether it is an OOM, or was raised while one was being handled."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        if "OutOfMemory" in type(error).__name__ or "out of memory" in str(error.args[:1]).lower():
            return True
        seen.append(error)
        error = error.__context__
    return False


def is_earlier(trace: Path) -> bool:
    """The other ranks of this job may be recording beside us, and so may a job that is still running."""
    host, _, rest = trace.stem.partition(socket.gethostname() + "-")
    pid = "" if host else rest.partition("-")[0]
    if pid == str(os.getpid()):
        return True
    return trace.stat().st_mtime < IMPORTED_AT and not (pid and Path("/proc", pid).exists())


def set_earlier_aside(folder: Path, in_use: str) -> None:
    for trace in folder.glob("*.mtrace"):
        with contextlib.suppress(FileNotFoundError):  # Another rank has moved it.
            if trace.name != in_use and is_earlier(trace):
                (folder / EARLIER).mkdir(exist_ok=True)
                trace.rename(folder / EARLIER / trace.name)


def remove_if_ours(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Run:
    """The recording of one `with` block. It stands for its trace wherever a run's path is asked for."""

    folder: Path

    def __init__(self, folder: RunPath | None) -> None:
        self._named = None if folder is None else Path(folder).expanduser().absolute()
        self._block: library.Block | None = None
        self._trace: Path | None = None
        self._failure = "this run has not begun. Use it as in: with memtrace.record() as run:"

    def _make_folder(self) -> None:
        if self._named is None:
            self.folder = self._real_folder = Path(tempfile.mkdtemp(prefix="memtrace-"))
            weakref.finalize(self, remove_if_ours, self.folder, os.getpid())
            return
        self.folder, self._real_folder = self._named, library.real_folder(self._named)
        in_use = [run.folder for run in open_runs]
        if "libmemtrace.so" in os.environ.get("LD_PRELOAD", ""):
            in_use.append(Path(os.environ.get("MEMTRACE_OUTPUT", os.devnull)))
        if self.folder.resolve() in [folder.resolve() for folder in in_use]:
            raise Error(f"this process is recording to {self.folder} already. Name another folder, or none.")
        try:
            self._real_folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot record to {self.folder} ({error.strerror}). Name another folder.") from None

    def __enter__(self) -> Run:
        if self._block is not None:
            raise Error("a run records one block. Call memtrace.record() again for another.")
        library.load()
        if sys.modules["torch"].cuda._is_in_bad_fork():
            raise Error(
                "this process was forked from one that uses CUDA. Record that one, or start it by spawn."
            )
        with lock:
            self._make_folder()
            self._block = library.begin_block(self._real_folder)
            self._pid = os.getpid()
            open_runs.append(self)
        self._failure = "this run is still being recorded. Read it after the with block."
        return self

    def _finish(self, block: library.Block, ends_by_oom: bool) -> Path:
        library.end_block(block, ends_by_oom)
        source = Path(os.fsdecode(block.trace))
        trace = source
        if block.bookmark >= 0:
            name = f"{socket.gethostname()}-{self._pid}-{int(time.time())}-{block.bookmark}.mtrace"
            trace = self._real_folder / name
            run_command("--excerpt", source, str(block.bookmark), trace)
        set_earlier_aside(self._real_folder, trace.name)
        return trace

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._block is None or self._pid != os.getpid():
            return
        ends_by_oom = is_oom(error)
        with lock:
            open_runs.remove(self)
            try:
                self._trace = self._finish(self._block, ends_by_oom)
            except (Error, OSError) as failure:  # The job goes on, and its own error is not replaced.
                self._failure = f"this run was not recorded: {failure}"
                print(f"memtrace: {self._failure}", file=sys.stderr)
                return
        if ends_by_oom and self._block.bookmark < 0:  # A preloaded library answers by itself.
            answer_if_fatal(self, error)

    def __fspath__(self) -> str:
        if self._trace is None:
            raise Error(self._failure)
        moved = self._trace.parent / EARLIER / self._trace.name
        return str(moved if moved.exists() else self._trace)

    def report(self, *, at: str | None = None) -> Report:
        """Of this block, in this process."""
        return report(self, at=at)

    def steps(self) -> list[dict[str, int]]:
        return steps(self)


def print_answer(run: Run, error_id: int) -> None:
    is_interactive = hasattr(sys, "ps1") or "pytest" in sys.modules
    has_died = id(getattr(sys, "last_value", None)) == error_id and not is_interactive
    if has_died and os.environ.get("MEMTRACE_QUIET") != "1":
        with contextlib.suppress(Error):
            print(f"\nmemtrace: {run.report().brief()}", file=sys.stderr)
            if run._named:
                print(
                    f"More causes and cures: memtrace report {shlex.quote(str(run.folder))}", file=sys.stderr
                )


def answer_if_fatal(run: Run, error: BaseException | None) -> None:
    """Only the error's id is kept, since the error holds the failed attempt's tensors."""
    atexit.unregister(print_answer)
    atexit.register(print_answer, run, id(error))


def record(folder: RunPath | None = None) -> Run:
    """Records a `with` block, to that folder or a temporary one. Runs that are there move to `earlier/`."""
    return Run(folder)
