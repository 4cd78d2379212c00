"""Waits for the threads that PyTorch and memtrace start in this process, by what the kernel says of them."""

import fnmatch
import os
import time


def statuses(name):
    """Of the threads whose names match that pattern. Reading a file lets go of the GIL."""
    for thread in os.listdir("/proc/self/task"):
        try:
            with open(f"/proc/self/task/{thread}/status") as lines:
                status = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
        except OSError:
            continue
        if fnmatch.fnmatch(status.get("Name", ""), name):
            yield status


def wait_until(is_true):
    while not is_true():
        time.sleep(0.001)


def await_idle(name):
    wait_until(lambda: all(status["State"].startswith("S") for status in statuses(name)))


def await_samples(name, count):
    """A sampler of memtrace's goes to sleep after each sample."""

    def sleeps():
        (status,) = statuses(name)
        return int(status["voluntary_ctxt_switches"])

    before = sleeps()
    wait_until(lambda: sleeps() >= before + count)
