"""Answers a push as the hub would, so that a script that ends with one still ends well."""

from __future__ import annotations

import json
import re
from typing import Any

COMMIT = "0" * 40
WRITE = re.compile(r"/api/(model|dataset|space)s/(.+?)/(preupload|commit|branch|tag|settings|super-squash)\b")


def repository_url(hub: str, kind: str | None, name: str) -> str:
    return f"{hub}/{name}" if kind in (None, "model") else f"{hub}/{kind}s/{name}"


def pretend(method: str, path: str, body: bytes, hub: str) -> Any:
    """None for a request that is no part of a push."""
    if method in ("GET", "HEAD"):
        return None
    if path == "/api/repos/create":
        asked = json.loads(body)
        name = f"{asked.get('organization') or 'nobody'}/{asked['name']}"
        return {"url": repository_url(hub, asked.get("type"), name)}
    if path.endswith("/info/lfs/objects/batch"):
        return {"objects": json.loads(body)["objects"]}  # With no action to take, each counts as uploaded.
    if path.startswith("/api/repos/") or path == "/api/validate-yaml":
        return {}
    write = WRITE.match(path)
    if not write:
        return None
    if write[3] == "preupload":  # A file in LFS is not sent within the commit.
        files = json.loads(body)["files"]
        return {
            "files": [{"path": file["path"], "uploadMode": "lfs", "shouldIgnore": False} for file in files]
        }
    url = repository_url(hub, write[1], write[2])
    return {
        "commitUrl": f"{url}/commit/{COMMIT}",
        "commitOid": COMMIT,
        "pullRequestUrl": f"{url}/discussions/1",
    }
