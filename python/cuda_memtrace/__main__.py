"""The wheel's `memtrace`, which becomes the real program. No job may tell that it came between."""

import contextlib
import importlib.util
import os
import signal
import sys
from pathlib import Path

from .command import PROGRAM


def undo_start_of_python() -> None:
    for ignored in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored, signal.SIG_DFL)
    # Python may have set this. The kernel still has the environment as it was given.
    with contextlib.suppress(OSError):
        given = [entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0")]
        os.environb.pop(b"LC_CTYPE", None)
        os.environb.update({name: value for name, _, value in given if name == b"LC_CTYPE"})


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["doctor"] and importlib.util.find_spec("torch"):
        arguments[1:1] = ["--python", sys.executable]  # The user's own comes later, and so wins.
    undo_start_of_python()
    os.execv(PROGRAM, ["memtrace", *arguments])


if __name__ == "__main__":
    main()
