"""A real terminal for tests: a shell in a tmux server of its own."""

import contextlib
import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import execute


class Window:
    def __init__(self, socket: Path) -> None:
        self.socket = socket

    def tmux(self, *words: object) -> str:
        return str(execute("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words).stdout)

    def run(self, *command: object) -> None:
        self.tmux("send-keys", "-l", f"clear; {shlex.join(map(str, command))}; echo status $?\n")

    def press(self, key: str) -> None:
        self.tmux("send-keys", key)

    def resize(self, columns: int, rows: int) -> None:
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def fact(self, name: str) -> str:
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def text(self, *options: str) -> str:
        return self.tmux("capture-pane", "-p", *options)

    def wait_for(self, *phrases: str) -> str:
        """They may be wrapped. Gives the screen that had them all."""
        deadline = time.monotonic() + 30
        while True:
            screen = self.text()
            if all(phrase in " ".join(screen.split()) for phrase in phrases):
                return screen
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)


@contextlib.contextmanager
def open_window(folder: Path, columns: int = 100, rows: int = 40) -> Iterator[Window]:
    with tempfile.TemporaryDirectory() as short:  # A socket's path has room for 107 bytes.
        window = Window(Path(short) / "socket")
        window.tmux("new-session", "-d", "-x", columns, "-y", rows, "-c", folder, "env", "PS1=$ ", "sh")
        try:
            window.wait_for("$")
            yield window
        finally:
            window.tmux("kill-server")
