"""Skips pushes to the Hugging Face hub, in a sandbox that would keep them back anyway.

This protects nothing. It spares the job the hashing of its weights, and lets it go on with no token or with
HF_HUB_OFFLINE set, where it would fail before it asked the sandbox's gateway.
"""

from __future__ import annotations

import sys
from concurrent.futures import Future
from typing import Any

COMMITS = ("create_commit", "delete_file", "delete_files", "delete_folder", "upload_file", "upload_folder")
OTHER_WRITES = (
    "batch_bucket_files",
    "create_branch",
    "create_bucket",
    "create_tag",
    "delete_branch",
    "delete_repo",
    "delete_tag",
    "move_repo",
    "preupload_lfs_files",
    "super_squash_history",
    "sync_bucket",
    "update_repo_settings",
    "upload_large_folder",
)


def stop_pushes(api: Any) -> None:
    skipped: list[str] = []

    def stand_in(name: str) -> Any:
        def skip(self: Any, repo_id: str = "", *arguments: Any, **options: Any) -> Any:
            if not skipped:
                print(f"memtrace vgpu: skipped the hub's {name}. To send it, add --network.", file=sys.stderr)
            skipped.append(name)
            repository = repo_id if "/" in repo_id else f"nobody/{repo_id or 'nothing'}"
            result: Any = None
            if name == "create_repo":
                result = api.RepoUrl(f"{self.endpoint}/{repository}", endpoint=self.endpoint)
            elif name in COMMITS:
                result = api.CommitInfo(f"{api.constants.ENDPOINT}/{repository}/commit/0", "", "", "0")
            if not options.get("run_as_future"):
                return result
            future: Future[Any] = Future()
            future.set_result(result)
            return future

        return skip

    for name in ("create_repo", *COMMITS, *OTHER_WRITES):
        if hasattr(api.HfApi, name):
            setattr(api.HfApi, name, stand_in(name))
            setattr(api, name, getattr(api.api, name))
