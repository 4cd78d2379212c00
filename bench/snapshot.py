"""The time and memory of a report on a snapshot of 1 GB, in the three ways that such a file may be filled."""

from __future__ import annotations

import io
import pickle
import pickletools
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from common import MB, MEMTRACE, measure

SIZE, MOST_SECONDS = 1000 * MB, 30
TENSORS, DEPTH, BLOCK = 1000, 60, 2 << 20
TORCH = "/env/lib/python3.12/site-packages/torch"
Record = dict[str, Any]


def frame(file: str, name: str, line: int) -> Record:
    return {"filename": file, "line": line, "name": name}


def one_step(frames: str) -> list[Record]:
    """A forward pass that keeps its tensors, and a backward pass that frees them."""
    native = [frame(f"{TORCH}/lib/libtorch_cpu.so", f"at::function{n}(at::Tensor)", n) for n in range(DEPTH)]
    module = [frame(f"{TORCH}/nn/modules/module.py", "_call_impl", 1), frame("train.py", "<module>", 1)]
    engine = [*native, frame("??", "torch::autograd::Engine::thread_main()", 0)]
    entries: list[Record] = []

    def add(number: int, stack: list[Record], *actions: str) -> None:
        stack = list(stack)
        for action in actions:
            entry = {
                "action": action,
                "addr": (1 << 46) + number * BLOCK,
                "size": BLOCK - number,
                "stream": 0,
            }
            entry |= {"time_us": (1 << 50) + len(entries), "pool_id": tuple([0, 0])}
            if frames != "none":
                entry["frames"] = stack if frames == "shared" else [dict(each) for each in stack]
            entries.append(entry)

    for number in range(TENSORS):
        add(number, [*native, frame("model.py", "forward", number + 1), *module], "alloc")
    for number in reversed(range(TENSORS)):
        add(TENSORS, engine, "alloc", "free_requested", "free_completed")
        add(number, engine, "free_requested", "free_completed")
    return entries


def opcodes_of(value: object, with_memo: bool) -> bytes:
    """Without the protocol, frames or stop, so that they can be joined."""
    out = io.BytesIO()
    pickler = pickle.Pickler(out, 4)
    pickler.fast = not with_memo
    pickler.dump(value)
    data = out.getvalue()
    starts = [(opcode.name, start) for opcode, _, start in pickletools.genops(data)]
    return b"".join(
        data[a:b] for (name, a), (_, b) in zip(starts, starts[1:]) if name not in ("PROTO", "FRAME")
    )


def write_snapshot(path: Path, frames: str) -> int:
    """Returns its entries. Later steps refer to the first step's values, which are equal."""
    total = (TENSORS + 1) * BLOCK
    segment = {"address": 1 << 46, "total_size": total, "blocks": [{"size": total, "state": "inactive"}]}
    step = one_step(frames)
    new_list = pickle.EMPTY_LIST + pickle.MEMOIZE
    appends = opcodes_of(step, True).removeprefix(new_list)
    steps = SIZE // len(appends) + 1
    with path.open("wb") as out:
        out.write(pickle.PROTO + b"\4" + opcodes_of({"segments": [segment]}, False))
        out.write(opcodes_of("device_traces", False) + pickle.EMPTY_LIST + new_list)
        out.writelines(appends for _ in range(steps))
        out.write(pickle.APPEND + pickle.SETITEM + pickle.STOP)
    return steps * len(step)


def main() -> None:
    print(f"{'frames':10}{'entries':>12}{'report':>10}{'memory':>11}{'--html':>10}{'memory':>11}")
    slowest = 0.0
    for frames in ("shared", "repeated", "none"):
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "snapshot.pickle"
            with ProcessPoolExecutor(1) as writer:  # A child's peak of memory starts at its parent's.
                line = f"{frames:10}{writer.submit(write_snapshot, path, frames).result():12,}"
            for options in ([], ["--html", f"{scratch}/page.html"]):
                seconds, memory = measure(MEMTRACE, "report", path, *options)
                line += f"{seconds:8.1f} s{memory >> 20:7} MiB"
                slowest = max(slowest, seconds)
        print(line, flush=True)
    sys.exit(f"The target is {MOST_SECONDS} s." if slowest > MOST_SECONDS else None)


if __name__ == "__main__":
    main()
