"""Acts on a few packages once the job has imported them, and imports none itself."""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import Any, Callable

from memtrace_vgpu import autotuning, fit
from memtrace_vgpu.fit import world


def follow_values(torch: Any) -> None:
    def install() -> None:
        from memtrace_vgpu import operators

        operators.install()

    torch.cuda._lazy_call(install)  # Put off until CUDA starts, so that a launcher pays nothing.


def stop_pushes(package: Any) -> None:
    from memtrace_vgpu import hub

    if os.environ.get("MEMTRACE_SANDBOX_OFFLINE"):
        hub.stop_pushes(package)


class Watcher:
    def __init__(self, actions: dict[str, Callable[[Any], None]]) -> None:
        self.actions = actions

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        action = self.actions.pop(name, None)
        if not action:
            return None
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.actions[name] = action  # A package may only be asking whether it is there.
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: Any) -> None:
                execute(module)
                action(module)

            spec.loader.exec_module = execute_and_act
        return spec


def watch_imports() -> None:
    own = {"torch": follow_values, "huggingface_hub.hf_api": stop_pushes}
    tables = [own, autotuning.ACTIONS]
    if fit.MODE:
        tables += [fit.ACTIONS, fit.LAPTOP_ACTIONS]
    if fit.MODE and world.SIZE:
        world.take_rank()
        tables.append(fit.WORLD_ACTIONS)
    if fit.HAS_CHANGES:
        tables.append(fit.CHANGES)
    for actions in tables:
        sys.meta_path.insert(0, Watcher(dict(actions)))
