"""Gives a DataLoader's largest batch early, and ends a pass that trains once it has shown what it needs.

The script then gets to its own evaluation and save, which is how they are tried.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from typing import Any

import torch

from memtrace_vgpu.fit import MAY_CUT, MAY_STEER, optimizers, samples, status
from memtrace_vgpu.fit.pace import Pace

LOOK_AHEAD = 500_000  # indices; a sampler may be endless
FEWEST_UPDATES, FEWEST_BATCHES, BATCHES_WITH_PEERS = 4, 8, 32

# These places come after the first update, and after a micro-batch, unless the job accumulates more than two.
EARLY_PLACES = (1, 2, 3)

passes: list[Pass] = []  # that are open
trainers = 0  # running; a trainer ends its own loop
epochs = Pace()  # a turn for each pass that trained
skipped_updates = 0


def as_batch(indices: Any) -> list[Any]:
    return list(indices) if isinstance(indices, (list, tuple)) else [indices]


class Pass:
    """One iteration over a loader's sampler. Workers take its batches some way ahead of the job."""

    def __init__(self, loader: Any, sampler: Any) -> None:
        self.loader, self.rest = loader, iter(sampler)
        self.lead = (loader.prefetch_factor or 0) * loader.num_workers
        self.batches, self.updates = Pace(), Pace()
        self.ahead: list[Any] = []
        self.largest: Any = None
        self.last_place = -1  # at which the largest is given
        self.is_largest_taken = self.is_largest_done = False
        self.words = ""

    def look_ahead(self) -> None:
        count = 0
        for indices in self.rest:
            self.ahead.append(indices)
            count += len(as_batch(indices))
            if count >= LOOK_AHEAD:
                return

    def bring_largest_forward(self) -> None:
        self.look_ahead()
        batches = [as_batch(each) for each in self.ahead]
        try:
            found = samples.scan(self.loader.dataset, batches)
        except Exception as error:  # It may be readable only in a worker.
            status.tell("untried", "scan", f"The largest batch was not found: {type(error).__name__}.")
            return
        read = (
            f"all {found.count:,}"
            if len(found.sizes) >= found.count
            else f"{len(found.sizes):,} of {found.count:,}"
        )
        self.words = f"({read} samples were measured)"
        if len(found.sizes) < found.count and not found.is_even():
            status.tell(
                "untried", id(found), f"Only {read} samples were measured, and another may be larger."
            )
        is_uniform = found.is_even() and len(batches[0] if batches else ()) >= max(
            map(len, batches), default=0
        )
        if len(batches) <= EARLY_PLACES[-1] + 1 or (is_uniform and not status.has_peers()):
            return
        place = max(range(len(batches) - 1), key=lambda each: found.weigh(batches[each]))
        if found.weigh(batches[-1]) > found.weigh(batches[place]):
            place = len(batches) - 1
        self.largest = self.ahead[place]
        may_train = torch.is_grad_enabled() and len(optimizers.optimizers) > 0
        if place < len(batches) - 1 or len(batches[place]) == len(batches[1]):
            self.ahead[place] = self.ahead[1]
        for each in EARLY_PLACES if may_train else EARLY_PLACES[:1]:
            self.ahead[each], self.last_place = self.largest, each

    def note_update(self) -> None:
        given = len(self.batches.levels)
        self.updates.note_turn()
        self.is_largest_done = self.is_largest_taken
        if len(self.updates.levels) == 1 and self.largest is not None and given - self.lead > 2:
            for place in range(given, min(given + 2, len(self.ahead) - 1)):
                self.ahead[place], self.last_place = self.largest, place
            self.is_largest_taken = self.is_largest_done = False
        if self.is_largest_done:
            self.note_largest()
        is_first_epoch = self.trains() and not trainers and not epochs.levels
        status.tell(
            "awaits", self, "It has not reached the end of an epoch." if is_first_epoch and MAY_CUT else None
        )
        status.tell("lingers", self, 1 if is_first_epoch else None)

    def note_largest(self) -> None:
        kind = "batch" if self.updates.levels or not optimizers.optimizers else "evaluation batch"
        if self.words:
            status.tell("ran", kind, f"the largest {kind} {self.words}")

    def trains(self) -> bool:
        """A loader that is read only now and then, for a quick evaluation, does not."""
        return 0 < len(self.updates.levels) <= len(self.batches.levels) - min(self.lead, len(self.ahead) // 2)

    def may_end(self) -> bool:
        if self.updates.levels:
            if trainers or not MAY_CUT or not self.trains() or optimizers.is_awaited():
                return False
            if epochs.levels:
                return self.updates.has_shown_enough(3, 0)
            return self.is_largest_done and self.updates.has_shown_enough(FEWEST_UPDATES)
        if not optimizers.updates or optimizers.is_awaited():
            return False
        taken = len(self.batches.levels) - self.lead
        if taken > 1:
            status.tell("evaluation")
            is_level = taken >= FEWEST_BATCHES and self.batches.is_level()
            status.tell("awaits", self, None if is_level else "Its memory was still rising in an evaluation.")
            status.tell("lingers", self)
        # A script's own pass may compute something of every sample, whose size then matters.
        if not trainers or not MAY_CUT:
            return False
        if status.has_peers():
            return taken == BATCHES_WITH_PEERS and self.batches.is_level()
        return self.batches.has_shown_enough(FEWEST_BATCHES + self.lead)

    def end_early(self) -> None:
        global skipped_updates
        status.tell("shortened")
        given = len(self.batches.levels)
        if self.updates.levels and self.ahead:
            skipped_updates += (
                max(len(self.ahead) - given, 0) * len(self.updates.levels) // max(given - self.lead, 1)
            )
            status.tell("skipped", value=skipped_updates)

    def close(self) -> None:
        passes.remove(self)
        if not self.updates.levels and len(self.batches.levels) > 2:
            self.note_largest()
        if self.updates.levels and not trainers:
            epochs.note_turn()
            has_seen_enough = (
                len(epochs.levels) > 2 and time.monotonic() - epochs.began > status.CHEAP_SECONDS
            )
            status.tell("lingers", __name__, None if has_seen_enough else 1)
        status.take_back("awaits", self)
        status.take_back("lingers", self)

    def run(self) -> Iterator[Any]:
        passes.append(self)
        try:
            self.bring_largest_forward()
            for indices in itertools.chain(self.ahead, self.rest):
                self.is_largest_taken = (
                    self.largest is None or len(self.batches.levels) > self.last_place + self.lead
                )
                if self.may_end():
                    self.end_early()
                    return
                self.batches.note_turn()
                yield indices
        finally:
            self.close()


class SteeredSampler:
    def __init__(self, loader: Any, sampler: Any) -> None:
        self.loader, self.sampler = loader, sampler

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Any]:
        return Pass(self.loader, self.sampler).run()


def awaits_largest() -> bool:
    return any(each.updates.levels and not each.is_largest_done for each in passes)


def note_update() -> None:
    for each in list(passes):
        each.note_update()


def watch(module: Any) -> None:
    plain = module.DataLoader._index_sampler.fget

    def steered(loader: Any) -> Any:
        # torchdata saves its sampler's state, and so needs the sampler itself.
        if not MAY_STEER or type(loader).__module__.startswith("torchdata"):
            return plain(loader)
        if isinstance(loader.dataset, module.IterableDataset):
            status.tell("untried", "stream", "The data is a stream, so its largest batch is not known.")
            return plain(loader)
        if loader.drop_last and hasattr(loader.sampler, "__len__") and len(plain(loader)) == 0:
            status.tell("untried", "empty", "A DataLoader has fewer samples than one batch, and drops them.")
        return SteeredSampler(loader, plain(loader))

    module.DataLoader._index_sampler = property(steered)
    optimizers.on_update.append(note_update)
