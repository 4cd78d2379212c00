"""Keeps back the traceback of an OOM, which fit expects, and which its verdict explains."""

from __future__ import annotations

import logging
import os
import sys
from types import TracebackType
from typing import Any

from memtrace_vgpu.fit import status


def quieten(_: Any) -> None:
    show = sys.excepthook

    def show_unless_expected(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        # torchrun's own error only says that a rank failed. The rank has said why, unless it ran out.
        if "CUDA out of memory" not in str(error) and kind.__name__ != "ChildFailedError":
            sys.excepthook = show
            show(kind, error, trace)

    sys.excepthook = show_unless_expected
    logging.getLogger("torch.distributed.elastic.multiprocessing.api").disabled = True
    if ran_out := os.environ.get("MEMTRACE_FIT_RAN_OUT"):
        status.facts["ran_out", None] = ran_out
