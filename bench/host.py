"""What sampling the host costs, as the share of one core that its thread takes. Exits with 1 above 1.5%.

The job has four forked workers, and maps one file so many times that it has hundreds of GiB resident in its
page tables. Beside it is the cost of one walk of those, which a plain sampler would make each time.
The first minute, in which the sampler spends its credit, is left out.
"""

from __future__ import annotations

import argparse
import mmap
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import tracing

GIB = 1 << 30
WORKERS, SETTLING_SECONDS, TARGET = 4, 60, 0.015


def sampler_seconds() -> float:
    (thread,) = [
        t for t in Path("/proc/self/task").iterdir() if (t / "comm").read_text() == "memtrace-host\n"
    ]
    return int((thread / "schedstat").read_text().split()[0]) / 1e9


def be_the_job(gibibytes: int, seconds: float) -> None:
    import torch

    torch.ones(1 << 20)
    reader, writer = os.pipe()
    for _ in range(WORKERS):
        if os.fork() == 0:
            os.close(writer)
            os.read(reader, 1)
            os._exit(0)
    file = os.memfd_create("corpus")
    os.posix_fallocate(file, 0, GIB)
    views = [mmap.mmap(file, GIB, mmap.MAP_SHARED | mmap.MAP_POPULATE) for _ in range(gibibytes)]
    time.sleep(SETTLING_SECONDS)
    before = sampler_seconds()
    time.sleep(seconds)
    share = (sampler_seconds() - before) / seconds
    start = time.thread_time()
    Path("/proc/self/smaps_rollup").read_text()
    print(share, time.thread_time() - start, len(views))


def main(seconds: float, job: int | None) -> int:
    if job is not None:
        be_the_job(job, seconds)
        return 0
    print(f"The sampler's share of a core (target: {TARGET:.1%})")
    print(f"{'mapped':>10}{'sampler':>12}{'one walk':>12}")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        jobs = []
        for gibibytes in (1, 32, 256):
            tracer = tracing(f"{scratch}/{gibibytes}")
            command = [*tracer, sys.executable, __file__, f"--job={gibibytes}", f"--seconds={seconds}"]
            jobs.append(
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
            )
        for each in jobs:
            share, walk, mapped = map(float, each.communicate()[0].split())
            print(f"{mapped:6.0f} GiB{share:12.2%}{walk * 1e3:9.0f} ms")
            worst = max(worst, share)
    return int(worst > TARGET)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=240, help="how long each job is watched")
    parser.add_argument("--job", type=int, help=argparse.SUPPRESS)
    sys.exit(main(**vars(parser.parse_args())))
