# /// script
# requires-python = ">=3.10,<3.11"
# dependencies = ["lightning==1.8.6", "torch==1.13.1", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2022-12-22T00:00:00Z"
#
# [tool.ddp-repro]
# title = "LearningRateFinder cannot find its own checkpoint on ranks other than 0"
# url = "https://github.com/Lightning-AI/pytorch-lightning/pull/15304"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/15304"
# workaround = "Find the rate with a Trainer on one device, then fit with DDP."
# needs = { lightning = ">=1.8.1", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "<1.9.0" }
# symptom.type = "FileNotFoundError"
# symptom.message = 'Checkpoint at .*\.lr_find_[0-9a-f-]+\.ckpt not found'
# symptom.through = ["on_fit_start", "lr_find", "restore", "load_checkpoint"]
# ///
"""The LearningRateFinder callback should give all ranks the same rate, and then restore the model.

Each rank makes up its own random name for the temporary checkpoint, but only rank 0 writes one.
"""

import argparse
from typing import Any

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader


class PlainDDP(pl.strategies.DDPStrategy):
    def reconciliate_processes(self, trace: str) -> None:
        """Let errors through. In Lightning 1.x, failing ranks would kill each other before reporting."""


class Model(pl.LightningModule):
    def __init__(self, lr: float) -> None:
        super().__init__()
        self.lr = lr
        self.weight = torch.nn.Parameter(torch.ones(1))

    def on_train_start(self) -> None:
        self.weight_at_start = self.weight.item()

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        return self.weight.square().sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=self.lr)


def fit(model: Model, **options: Any) -> pl.Trainer:
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = pl.Trainer(accelerator="cpu", max_steps=1, logger=False, **quiet, **options)
    trainer.fit(model, DataLoader(range(40)))
    return trainer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="search on one device")
    args = parser.parse_args()

    model = Model(lr=1.0)
    finder = pl.callbacks.LearningRateFinder(1e-4, 0.1, num_training_steps=15, update_attr=True)
    if args.workaround:
        fit(model, devices=1, callbacks=[finder])
        model = Model(model.lr)
    trainer = fit(model, devices=2, strategy=PlainDDP(), callbacks=[] if args.workaround else [finder])

    rates = trainer.strategy.all_gather(torch.tensor([model.lr])).flatten().tolist()
    assert 1e-4 < rates[0] == rates[1] < 0.1, f"the search from 0.0001 to 0.1 gave the ranks {rates}"
    assert model.weight_at_start == 1.0, f"the search left the weight at {model.weight_at_start}, not 1.0"


if __name__ == "__main__":
    main()
