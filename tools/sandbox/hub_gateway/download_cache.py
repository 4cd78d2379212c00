"""Adds what the hub sent to the user's cache, in huggingface_hub's layout, so that it is downloaded once.

The job's own writes to that cache are discarded like any others, so only the hub's bytes get in. No file that
is there already is changed.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

FILE = re.compile(r"/(?:(dataset|space)s/)?([\w.-]+(?:/[\w.-]+)?)/resolve/([^/?]+)/([^?]+)")
REVISION = re.compile(r"/api/(?:model|dataset|space)s/.+/revision/([^/?]+)")
drafts: set[Path] = set()
branches: dict[str, str] = {}  # by commit


def learn_branch(target: str, answer: bytes) -> None:
    """snapshot_download asks which commit a branch is at, and then names only the commit."""
    revision = REVISION.match(target)
    with contextlib.suppress(ValueError, LookupError, TypeError):
        branches[json.loads(answer)["sha"]] = unquote(revision[1]).lstrip("/") if revision else "main"


def remove_drafts() -> None:
    for draft in list(drafts):
        draft.unlink(missing_ok=True)


@dataclass
class CachedFile:
    repository: Path
    revision: str
    commit: str
    name: str
    etag: str
    size: int

    @staticmethod
    def of(cache: Path, target: str, headers: dict[str, str]) -> CachedFile | None:
        parts = FILE.match(target)
        etag = (headers.get("x-linked-etag") or headers.get("etag", "")).removeprefix("W/").strip('"')
        commit, size = headers.get("x-repo-commit", ""), headers.get("content-length", "")
        are_plain = all(re.fullmatch(r"\w[\w.-]*", word) for word in (etag, commit))
        if not parts or not are_plain or not size.isdigit() or "content-encoding" in headers:
            return None
        kind, repository, revision, name = parts.groups()
        folder = cache / "--".join([f"{kind or 'model'}s", *repository.split("/")])
        return CachedFile(
            folder, unquote(revision).lstrip("/"), commit, unquote(name).lstrip("/"), etag, int(size)
        )

    @property
    def blob(self) -> Path:
        return self.repository / "blobs" / self.etag

    def is_there(self) -> bool:
        return self.blob.is_file() and self.blob.stat().st_size == self.size

    def publish(self, draft: Path) -> None:
        if not os.path.lexists(self.blob):
            draft.rename(self.blob)
        pointer = self.repository / "snapshots" / self.commit / self.name
        pointer.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            pointer.symlink_to(os.path.relpath(self.blob, pointer.parent))
        self.note_revision()

    def note_revision(self) -> None:
        """So that the branch's name finds the files when the hub cannot be reached."""
        branch = branches.get(self.commit, self.commit) if self.revision == self.commit else self.revision
        ref = self.repository / "refs" / branch
        if branch != self.commit and not ref.exists():
            ref.parent.mkdir(parents=True, exist_ok=True)
            ref.write_text(self.commit)

    def keep(self, parts: Iterator[bytes]) -> Iterator[bytes]:
        """Passes the parts on. A cache that is full or read-only does not stop the download."""
        draft = self.blob.with_name(f"{self.etag}.{uuid.uuid4().hex}.incomplete")
        digest, size = hashlib.sha256(), 0
        drafts.add(draft)
        try:
            for part in itertools.chain([b""], parts):  # An empty file has no part.
                digest.update(part)
                size += len(part)
                with contextlib.suppress(OSError):
                    draft.parent.mkdir(parents=True, exist_ok=True)
                    with draft.open("ab") as file:
                        file.write(part)
                    # Before the last part, since the job may end as soon as it has that.
                    # A long etag is a SHA-256.
                    is_whole = size == self.size == draft.stat().st_size
                    if is_whole and (len(self.etag) != 64 or self.etag == digest.hexdigest()):
                        self.publish(draft)
                yield part
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
            drafts.discard(draft)
