"""What `memtrace fit` does inside the job: it tells what has yet to run, and hurries the job there.

docs/fit.md gives the rules. tools/fit/ decides when to stop.
"""

from __future__ import annotations

import importlib
import os
from typing import Any, Callable

# As in tools/fit/dry_run.c: "watch" if the user chose the number of steps, "steer" if the script failed with
# its loops cut short, and otherwise "cut".
MODE = os.environ.get("MEMTRACE_FIT")
MAY_STEER, MAY_CUT = MODE in ("steer", "cut"), MODE == "cut"


def calling(*names: str) -> Callable[[Any], None]:
    """Each name is module.function, within this package. Nothing is imported until it is needed."""

    def act(package: Any) -> None:
        for name in names:
            module, function = name.split(".")
            getattr(importlib.import_module(f"{__name__}.{module}"), function)(package)

    return act


# By the module whose import calls for it.
ACTIONS = {
    "torch.cuda": calling("status.publish_from_start"),
    "torch.optim.optimizer": calling("optimizers.watch"),
    "torch.utils.data.dataloader": calling("loaders.watch"),
    "torch.serialization": calling("saves.hollow_torch", "errors.quieten"),
    "safetensors.torch": calling("saves.hollow_safetensors"),
    "transformers.trainer": calling("trainers.watch_hugging_face"),
    "transformers.generation.stopping_criteria": calling("generation.watch"),
    "lightning.pytorch.trainer.trainer": calling("trainers.watch_lightning"),
    "pytorch_lightning.trainer.trainer": calling("trainers.watch_lightning"),
}

# The same for `fit --plan`.
CHANGES = {
    "torch.nn.modules.module": calling("model_changes.in_modules"),
    "torch.optim": calling("model_changes.in_optimizers"),
    "torch.utils.data.dataloader": calling("changes.in_loader"),
    "transformers.training_args": calling("changes.in_training_arguments"),
    "transformers.trainer": calling("changes.in_trainer"),
    "transformers.modeling_utils": calling("changes.in_from_pretrained"),
    "torch.distributed.fsdp": calling("changes.in_fsdp"),
    "accelerate.accelerator": calling("changes.in_accelerator"),
    "diffusers.models.autoencoders.autoencoder_kl": calling("model_changes.in_vae"),
    "lightning.pytorch.trainer.trainer": calling("changes.in_lightning"),
    "pytorch_lightning.trainer.trainer": calling("changes.in_lightning"),
}
HAS_CHANGES = bool(MODE and os.environ.get("MEMTRACE_FIT_CHANGES"))

# To spare this machine the weights.
LAPTOP_ACTIONS = {
    "torch": calling("weights.watch"),
    "huggingface_hub.file_download": calling("downloads.skip_weights"),
}

# With --world-size.
WORLD_ACTIONS = {
    "torch": calling("world.meet_nobody"),
    "torch.distributed.launcher.api": calling("world.skip_agent"),
    "torch.distributed.checkpoint.default_planner": calling("lone_saves.accept_gaps"),
    "torch.distributed.fsdp._optim_utils": calling("lone_saves.name_all_states"),
}
