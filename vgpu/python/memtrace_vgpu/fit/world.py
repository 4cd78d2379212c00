"""Lets one process run as rank 0 of a larger job: no launcher starts the others, and nothing waits for them.

The job keeps PyTorch's own NCCL backend, so its streams, copies and NCCL's buffers are those of a real rank.
tools/fit/lone_rank.c sets the environment, and peers.py answers for the other ranks.
"""

from __future__ import annotations

import atexit
import ctypes
import datetime
import functools
import inspect
import os
import sys
from collections.abc import Iterator
from typing import Any

SIZE = int(os.environ.get("MEMTRACE_VGPU_WORLD_SIZE") or 0)
PATIENCE_SECONDS = 10


def take_rank() -> None:
    """Launchers other than torchrun, such as DeepSpeed's, start every local rank and count only those."""
    if os.environ.get("LOCAL_RANK", "0") != "0":
        os._exit(0)
    os.environ["WORLD_SIZE"] = str(SIZE)


def skip_agent(launcher: Any) -> None:
    """torchrun becomes the rank itself, which also spares the RAM of a second PyTorch."""

    def become_rank(config: Any, entrypoint: Any, args: list[Any]) -> Any:
        if callable(entrypoint):
            return {0: entrypoint(*args)}
        sys.stdout.flush()
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        return os.execvp(
            entrypoint, [entrypoint, *(str(each).replace("${local_rank}", "0") for each in args)]
        )

    launcher.launch_agent = become_rank


def check_place(rank: int, size: int) -> None:
    if rank > 0:  # The script has started it, as with torch.multiprocessing.spawn.
        sys.exit(0)
    if size not in (-1, SIZE):
        sys.exit(
            f"memtrace: the script asks for {size} ranks, but --world-size is {SIZE}. "
            "Make them agree, or let it read WORLD_SIZE."
        )


def meet_nobody(torch: Any) -> None:
    if not torch.distributed.is_available():
        return
    from memtrace_vgpu import dispatch
    from memtrace_vgpu.fit import peers, status

    if not dispatch.TELLS_KEYS or not hasattr(torch.distributed.Work, "boxed"):
        sys.exit(
            f"memtrace: PyTorch {torch.__version__} is too old for --world-size. Use --gpus and torchrun."
        )
    c10d = torch.distributed.distributed_c10d
    make_group = c10d._new_process_group_helper
    stores: list[Any] = []

    def rendezvous(url: str, rank: int = -1, world_size: int = -1, **_: Any) -> Iterator[Any]:
        check_place(rank, world_size)
        stores.append(torch.distributed.HashStore())
        yield stores[-1], 0, SIZE

    class LoneGloo(c10d.ProcessGroupGloo):  # type: ignore[name-defined]
        """It connects to nobody. The process group around it still has the whole size."""

        def __init__(self, store: Any, rank: int, size: int, *arguments: Any, **options: Any) -> None:
            super().__init__(store, 0, 1, *arguments, **options)

    @functools.wraps(make_group)
    def make_lone_group(size: int, *arguments: Any, **options: Any) -> Any:
        status.tell("lone")
        expect_split(size)
        for store in stores:  # A key that another rank would set never comes.
            store.set_timeout(datetime.timedelta(seconds=PATIENCE_SECONDS))
        group, prefixed = make_group(size, *arguments, **options)
        if isinstance(group, c10d.ProcessGroup) and group.size() != size:
            # Newer releases ask the default backend for the size.
            group._set_default_backend(c10d.ProcessGroup.BackendType.UNDEFINED)
        return group, prefixed

    def leave() -> None:
        """NCCL's watchdog aborts a process that exits while it has work to look at."""
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()

    c10d.rendezvous = rendezvous
    c10d.ProcessGroupGloo = LoneGloo
    c10d._new_process_group_helper = make_lone_group
    if hasattr(c10d, "split_group"):
        c10d.split_group = torch.distributed.split_group = sized(c10d.split_group)
    peers.install()
    atexit.register(leave)


def expect_split(ranks: int) -> None:
    ctypes.CDLL(None).vgpu_expect_split(ranks)


def sized(split: Any) -> Any:
    @functools.wraps(split)
    def split_group(*arguments: Any, **options: Any) -> Any:
        groups = inspect.signature(split).bind(*arguments, **options).arguments.get("split_ranks") or []
        expect_split(next((len(ranks) for ranks in groups if 0 in ranks), 0))
        return split(*arguments, **options)

    return split_group
