"""Has Trainer or Lightning evaluate, save and stop, once training has shown what it needs."""

from __future__ import annotations

import functools
import importlib
import math
import os
import tempfile
from typing import Any

from memtrace_vgpu.fit import MAY_CUT, MAY_STEER, loaders, optimizers, status
from memtrace_vgpu.fit.pace import Pace

# Rising memory is followed for this many steps, and then extended to the last.
STEPS_FOR_TREND = 12


class Training:
    """One call of train() or fit()."""

    def __init__(self, steps: float, evaluates: bool, saves: bool) -> None:
        self.steps, self.pace, self.has_ended = steps, Pace(), False
        loaders.trainers += 1
        for name, is_planned in ("evaluation", evaluates), ("save", saves):
            if is_planned:
                status.tell("awaits" if MAY_STEER else "untried", name, f"The {name} has not run.")
        status.tell("lingers", __name__, 1 if MAY_STEER else None)

    def may_end_after_step(self) -> bool:
        self.pace.note_turn()
        done = len(self.pace.levels)
        if 0 < self.steps < math.inf and (done < 64 or done % 16 == 0):
            status.tell("left", __name__, int(self.steps) - done)
        if not MAY_STEER or self.has_ended or loaders.awaits_largest() or done >= self.steps > 0:
            return False
        if optimizers.is_awaited() and done < STEPS_FOR_TREND:
            return False
        self.has_ended = self.pace.has_shown_enough(loaders.FEWEST_UPDATES) or (
            done >= STEPS_FOR_TREND and not self.pace.is_level()
        )
        if self.has_ended:
            status.tell("shortened")
            status.tell("skipped", value=int(self.steps) - done if 0 < self.steps < math.inf else -1)
        return self.has_ended

    def end(self) -> None:
        loaders.trainers -= 1
        status.take_back("left", __name__)
        for name in "evaluation", "save":
            status.take_back("awaits", name)


def note(name: str) -> None:
    status.tell(name)
    status.take_back("awaits", name)
    status.take_back("untried", name)


def watch_hugging_face(module: Any) -> None:
    class Steering(module.TrainerCallback):
        def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
            self.evaluation = getattr(args, "eval_strategy", None) or args.evaluation_strategy
            steps = state.max_steps - state.global_step
            self.training = Training(steps, self.evaluation != "no", args.save_strategy not in ("no", "best"))

        def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
            if self.training.may_end_after_step():
                control.should_training_stop |= MAY_CUT  # This also ends the epoch.
                control.should_evaluate |= self.evaluation == "steps" or (
                    self.evaluation == "epoch" and (args.eval_delay > 0 or not MAY_CUT)
                )
                control.should_save |= args.save_strategy == "steps" or (
                    args.save_strategy == "epoch" and not MAY_CUT
                )

        def on_evaluate(self, *arguments: Any, **others: Any) -> None:
            note("evaluation")

        def on_save(self, *arguments: Any, **others: Any) -> None:
            note("save")

        def on_train_end(self, *arguments: Any, **others: Any) -> None:
            self.training.end()

    module.DEFAULT_CALLBACKS.append(Steering)


def watch_lightning(module: Any) -> None:
    package = module.__name__.removesuffix(".trainer.trainer")

    class Steering(importlib.import_module(f"{package}.callbacks").Callback):  # type: ignore[misc]
        def on_train_start(self, trainer: Any, model: Any) -> None:
            evaluates = trainer.enable_validation and sum(trainer.num_val_batches or [1]) > 0
            steps = trainer.estimated_stepping_batches - trainer.global_step
            self.training = Training(steps, evaluates, trainer.checkpoint_callback is not None)
            self.step = trainer.global_step

        def on_train_batch_end(self, trainer: Any, *others: Any, **options: Any) -> None:
            has_stepped, self.step = trainer.global_step > self.step, trainer.global_step
            if has_stepped and self.training.may_end_after_step():
                # A trainer that is told to stop first validates, if this is an epoch for that.
                trainer.should_stop, trainer.check_val_every_n_epoch = True, 1
                trainer.fit_loop.min_epochs = trainer.fit_loop.epoch_loop.min_steps = None

        def on_validation_end(self, trainer: Any, model: Any) -> None:
            if not trainer.sanity_checking:
                note("evaluation")

        def on_save_checkpoint(self, *others: Any) -> None:
            note("save")

        def on_train_end(self, trainer: Any, model: Any) -> None:
            if ("awaits", "save") in status.facts and self.training.has_ended:
                trainer.save_checkpoint(os.path.join(tempfile.gettempdir(), "memtrace-fit.ckpt"))
            self.training.end()

    construct = module.Trainer.__init__

    def construct_and_steer(self: Any, *arguments: Any, **options: Any) -> None:
        construct(self, *arguments, **options)
        self.callbacks.insert(0, Steering())

    # Lightning's command line reads the signature.
    module.Trainer.__init__ = functools.wraps(construct)(construct_and_steer)
