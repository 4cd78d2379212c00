"""libmemtrace.so, as this process has it or gets it. interpose/control/attach/blocks.c is the other side."""

from __future__ import annotations

import ctypes
import functools
import os
from pathlib import Path

from .command import LIBRARY, Error

# By this spelling of its path, the library knows that it was not preloaded. See base/control.h.
NAME_WHEN_INJECTED = "/././libmemtrace.so"
LONGEST_PATH = 4096 + 255


class Block(ctypes.Structure):
    _fields_ = (("bookmark", ctypes.c_int64), ("trace", ctypes.c_char * LONGEST_PATH))


def loaded_copy() -> str | None:
    """LD_PRELOAD or an attach may have loaded one, perhaps of another installation."""
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        if line.removesuffix(" (deleted)").endswith("/" + LIBRARY.name):
            return line[line.index("/") :].removesuffix(" (deleted)")
    return None


@functools.cache
def load() -> ctypes.CDLL:
    try:
        import torch  # noqa: F401 - only libraries that are loaded already get hooked.
    except ImportError as error:
        raise Error(f"record needs PyTorch, which cannot be imported ({error}).") from error
    path = loaded_copy()
    library = ctypes.CDLL(path or f"{LIBRARY.resolve().parent}{NAME_WHEN_INJECTED}")
    if not hasattr(library, "memtrace_begin_block"):
        raise Error(
            f"this process has an older memtrace loaded, {path}. Start it without that, or with {LIBRARY}."
        )
    library.memtrace_begin_block.restype = library.memtrace_real_folder.restype = ctypes.c_char_p
    library.memtrace_end_block.restype = None
    return library


def real_folder(folder: Path) -> Path:
    """A path to it through which changes are real, even in the virtual GPU's sandbox."""
    return Path(os.fsdecode(load().memtrace_real_folder(bytes(folder))))


def begin_block(folder: Path) -> Block:
    block = Block()
    if failure := load().memtrace_begin_block(bytes(folder), ctypes.byref(block)):
        raise Error(f"this process cannot be recorded: {os.fsdecode(failure)}.")
    return block


def end_block(block: Block, ends_by_oom: bool) -> None:
    load().memtrace_end_block(ctypes.byref(block), ctypes.c_bool(ends_by_oom))
