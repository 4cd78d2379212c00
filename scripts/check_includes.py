"""Fails if a folder uses one that it may not. Run it at the repository's root, with the C files to check."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ANYTHING = ""
FOR_RUNTIME = ["base/", "trace/", "cupti/", "interpose/arch/"]
FOR_SOURCES = [*FOR_RUNTIME, "interpose/runtime/", "interpose/stack/"]
FOR_REPORT = ["base/", "trace/", "report/model/"]

# What each folder may include, besides its own files. A folder comes after all that it uses.
MAY_INCLUDE = {
    "base/": [],
    "trace/": ["base/"],
    "cupti/": ["base/"],
    "preload/": ["base/"],
    "interpose/arch/": [],
    "interpose/runtime/": FOR_RUNTIME,
    "interpose/stack/": [*FOR_RUNTIME, "interpose/runtime/"],
    "interpose/sources/cuda/": FOR_SOURCES,
    "interpose/sources/host/": FOR_SOURCES,
    "interpose/sources/torch/": FOR_SOURCES,
    # It names no framework, so that another is one folder.
    "interpose/control/": [*FOR_SOURCES, "interpose/sources/cuda/", "interpose/sources/host/"],
    "report/model/": ["base/", "trace/"],
    "report/runs/": FOR_REPORT,
    "report/index/": [*FOR_REPORT, "report/runs/"],
    "report/snapshots/": [*FOR_REPORT, "report/runs/", "report/index/table.h"],
    "report/query/": [*FOR_REPORT, "report/runs/", "report/index/"],
    "report/findings/": [*FOR_REPORT, "report/runs/", "report/index/", "report/query/"],
    "report/assembly/": [
        *FOR_REPORT,
        "report/runs/",
        "report/index/",
        "report/snapshots/",
        "report/query/",
        "report/findings/",
    ],
    "report/render/": ["base/", "trace/records.h", "report/model/"],
    "vgpu/": ["base/", "trace/format.h"],
    "tools/": ["base/", "trace/", "cupti/", "report/", "vgpu/"],
    "tests/": [ANYTHING],
    "bench/": [ANYTHING],
    "examples/": [],
}

# The index reads each trace once, and the rest of the command asks the index.
MAY_READ_EVENTS = ("trace/", "report/index/", "tests/", "bench/")

COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|("(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\')', re.DOTALL)
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def own_file(includer: Path, delimiter: str, name: str) -> str | None:
    """The included file's path from the root, or None for a header of the system's."""
    if delimiter == '"' and (includer.parent / name).exists():
        return os.path.normpath(includer.parent / name)
    path = os.path.normpath(name)
    return path if "/" in path and Path(path.split("/")[0]).is_dir() else None


def complaints(file: str) -> Iterator[str]:
    folder = next((each for each in MAY_INCLUDE if file.startswith(each)), None)
    if folder is None:
        yield f"{file}: its folder is not in MAY_INCLUDE. Add it there, in scripts/check_includes.py."
        return
    allowed = (folder, *MAY_INCLUDE[folder])
    code = COMMENT_OR_STRING.sub(
        lambda found: found[1] or "\n" * found[0].count("\n"), Path(file).read_text()
    )
    for number, line in enumerate(code.split("\n"), 1):
        if include := INCLUDE.match(line):
            delimiter, name = include.groups()
            if name.startswith("/") or ".." in name.split("/"):
                yield f"{file}:{number}: includes {name}, but a path must start at the repository's root."
            elif (path := own_file(Path(file), delimiter, name)) and not path.startswith(allowed):
                yield f"{file}:{number}: includes {path}, but {folder} may use only {', '.join(allowed)}."
        elif re.search(r"\bmt_next_event\b", line) and not file.startswith(MAY_READ_EVENTS):
            yield f"{file}:{number}: uses mt_next_event, which is only for {', '.join(MAY_READ_EVENTS)}."


if __name__ == "__main__":
    sys.exit("\n".join(complaint for file in sys.argv[1:] for complaint in complaints(file)) or None)
