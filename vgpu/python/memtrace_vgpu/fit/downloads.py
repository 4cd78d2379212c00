"""Fetches only the header of a large safetensors file from the hub, and leaves its weights as a hole.

The file is made only where the sandbox discards it. The gateway caches no part of a file.
"""

from __future__ import annotations

import functools
import http.client
import json
import os
import sys
import urllib.request
from pathlib import Path
from typing import Any

LARGEST_WHOLE = 64 << 20
LARGEST_HEADER = 100_000_000  # as in safetensors itself
LARGEST_TABLE = 64 << 10
TIMEOUT_SECONDS = 300


def is_kept(path: Path) -> bool:
    """tools/fit/kept_folders.c names the folders."""
    folders = os.environ.get("MEMTRACE_FIT_KEPT", "/").splitlines()
    return any(path.parent.resolve().is_relative_to(folder) for folder in folders if folder)


def read_range(url: str, headers: dict[str, str], start: int, end: int) -> bytes:
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-{end - 1}"})
    for name, value in headers.items():
        request.add_unredirected_header(name, value)  # The token is for the hub alone.
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as reply:
        if reply.status != 206:  # The server ignores ranges, and has begun to send it all.
            if start > LARGEST_WHOLE:
                raise OSError("the server sends only whole files")
            reply.read(start)
        part: bytes = reply.read(end - start)
    if len(part) != end - start:
        raise OSError("the reply was cut short")
    return part


def needed_parts(url: str, headers: dict[str, str]) -> dict[int, bytes]:
    """By offset. Small tables of integers are fetched too: they hold indices and a quantiser's settings."""
    prefix = read_range(url, headers, 0, 8)
    data = 8 + int.from_bytes(prefix, "little")
    if not 8 < data <= LARGEST_HEADER:
        raise ValueError("it has no safetensors header")
    parts = {0: prefix, 8: read_range(url, headers, 8, data)}
    for name, tensor in json.loads(parts[8]).items():
        if name != "__metadata__" and not tensor["dtype"].startswith(("F", "BF")):
            start, end = (data + offset for offset in tensor["data_offsets"])
            if 0 < end - start <= LARGEST_TABLE:
                parts[start] = read_range(url, headers, start, end)
    return parts


def write_hollow(path: Path, size: int, parts: dict[int, bytes]) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}.incomplete")
    with draft.open("wb") as file:
        for offset, part in parts.items():
            file.seek(offset)
            file.write(part)
        file.truncate(size)
    draft.replace(path)


def skip_weights(module: Any) -> None:
    download = getattr(module, "_download_to_tmp_and_move", None)
    if not download:
        return

    @functools.wraps(download)
    def download_header(*arguments: Any, **given: Any) -> Any:
        name, size = str(given.get("filename")), given.get("expected_size") or 0
        url, path = given.get("url_to_download", ""), given.get("destination_path")
        is_weights = name.endswith(".safetensors") and size > LARGEST_WHOLE and "/datasets/" not in url
        if not is_weights or not path or path.exists() or "datasets--" in str(path):
            return download(*arguments, **given)
        try:
            if is_kept(path):
                raise OSError("the job may really write to that folder")
            return write_hollow(path, size, needed_parts(url, given.get("headers") or {}))
        except (OSError, ValueError, LookupError, http.client.HTTPException) as error:
            print(f"memtrace: downloading all {size >> 20:,} MiB of {name}: {error}.", file=sys.stderr)
            return download(*arguments, **given)

    module._download_to_tmp_and_move = download_header
