"""Ways for host memory to rise, or to seem to. Usage: loaders.py VARIANT"""

import ctypes
import sys
from pathlib import Path

import torch
import truth
from threads_of_job import await_samples, wait_until
from torch.utils.data import DataLoader

MIB = 1 << 20
variant = sys.argv[1]
STEPS = 32 if variant == "copy_on_write" else 16

# For the variants that only the sampler sees. What a worker has copied shows only in some of the samples.
SAMPLES_A_STEP = {"objects": 1, "deep_queue": 1, "inherited": 1, "copy_on_write": 2}


class Samples(torch.utils.data.Dataset):
    def __init__(self):
        self.cache = []

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        sample = torch.ones(3, 512, 512)  # a sample
        if variant == "cached":
            self.cache.append(sample)
        return sample


class Records(Samples):
    """Reading an object writes its count of references, so a forked worker copies its page."""

    PER_SAMPLE = 1024

    def __init__(self):
        self.records = [bytes([1]) * 4000 + b"." for _ in range(self.PER_SAMPLE * (2 * STEPS + 8))]

    def __getitem__(self, index):
        return sum(map(len, self.records[index * self.PER_SAMPLE : (index + 1) * self.PER_SAMPLE]))


def held_by_all(processes):
    """The kernel's own sharing out of each page."""
    lines = (
        line.split()
        for pid in processes
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    )
    return sum(int(words[1]) << 10 for words in lines if words[0] == "Pss_Anon:")


def on_host(count):
    return torch.zeros(count)  # either size


def main():
    if variant == "named_files":
        torch.multiprocessing.set_sharing_strategy("file_system")
    if variant == "inherited":
        corpus = torch.ones(1024 * MIB, dtype=torch.uint8)  # noqa: F841
    loader = DataLoader(
        Records() if variant == "copy_on_write" else Samples(),
        batch_size=2,
        num_workers=4 if variant == "inherited" else 2,
        pin_memory=variant == "pinned",
        prefetch_factor=12 if variant == "deep_queue" else 2,
        multiprocessing_context="forkserver" if variant == "named_files" else "fork",
    )
    model = torch.nn.Linear(8, 8).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    batches, kept = iter(loader), []
    for _ in range(STEPS):
        batch = next(batches)
        if variant in ("cached", "pinned", "named_files"):
            # Batches that wait in the queue are memory too, so its length must be the same at every step.
            wait_until(lambda: batches._data_queue.qsize() == batches._tasks_outstanding)
        output = model(torch.zeros(64, 8).cuda())
        output.sum().backward()
        optimizer.step()
        if variant in ("pinned", "named_files"):
            kept.append(batch)
        elif variant == "outputs":
            kept.append(output.new_zeros(MIB).cpu())  # an output
        elif variant == "one_line":
            scratch = on_host(8 * MIB)  # noqa: F841
            kept.append(on_host(MIB))
        elif variant == "objects":
            kept.append(bytes([1]) * (8 * MIB))
        if variant in SAMPLES_A_STEP:
            await_samples("memtrace-host", SAMPLES_A_STEP[variant])
    workers = [worker.pid for worker in batches._workers]
    truth.write(anonymous=held_by_all(["self", *workers]), workers=workers)


if __name__ == "__main__":
    ctypes.CDLL(None).mallopt(-3, MIB)  # M_MMAP_THRESHOLD, so that malloc keeps no freed tensor.
    main()
