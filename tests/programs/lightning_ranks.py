"""Lightning starts its own ranks. Usage: lightning_ranks.py NODES STRATEGY"""

import sys

import lightning
import torch
import truth


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1024, 1024)

    def training_step(self, batch, _):
        return self.layer(batch.repeat(1024 * (self.global_rank + 1), 1)).sum()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())

    def on_train_end(self):
        truth.write(rank=self.global_rank)


if __name__ == "__main__":
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    layout = {"accelerator": "gpu", "devices": 2, "num_nodes": int(sys.argv[1]), "strategy": sys.argv[2]}
    trainer = lightning.Trainer(max_steps=2, **layout, **quiet)
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.zeros(32, 1024)))
