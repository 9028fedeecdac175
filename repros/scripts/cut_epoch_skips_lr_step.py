# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.5.6", "pytorch-lightning==2.5.6", "torch==2.9.1"]
#
# [tool.uv]
# exclude-newer = "2025-11-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "The learning rate never falls when on_train_batch_start ends epochs early"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/21296"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/21307"
# workaround = "Keep the scheduler out of configure_optimizers' result, and step it in on_train_epoch_end."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "<2.6.0" }
# symptom.type = "AssertionError"
# symptom.message = '^the learning rate should halve in each epoch, but was \[1\.0, 1\.0, 1\.0\]$'
# symptom.through = ["check_rates"]
# ///
"""An epoch scheduler should step after every epoch, also one that `on_train_batch_start` ends with -1.

That is a way to stop all ranks at the end of the shortest shard. Lightning steps such schedulers only
on the loader's last batch, which is then never reached. One process shows this too.
"""

from __future__ import annotations

import argparse

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader


class Model(pl.LightningModule):
    def __init__(self, workaround: bool) -> None:
        super().__init__()
        self.workaround = workaround
        self.layer = torch.nn.Linear(1, 1)
        self.rates: list[float] = []

    def on_train_batch_start(self, batch: torch.Tensor, batch_idx: int) -> int | None:
        return -1 if batch_idx == 1 else None

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        self.rates.append(self.trainer.optimizers[0].param_groups[0]["lr"])
        return self.layer(batch).mean()

    def on_train_epoch_end(self) -> None:
        if self.workaround:
            self.scheduler.step()

    def configure_optimizers(self) -> tuple[list, list]:
        optimizer = torch.optim.SGD(self.parameters(), lr=1.0)
        self.scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.5)
        return [optimizer], [] if self.workaround else [self.scheduler]

    def lr_scheduler_step(self, scheduler: torch.optim.lr_scheduler.StepLR, *args: object) -> None:
        """The default behaviour. Without this hook, Lightning 1.8 rejects the schedulers of torch 2."""
        scheduler.step()


def check_rates(rates: list[float]) -> None:
    assert rates == [1, 0.5, 0.25], f"the learning rate should halve in each epoch, but was {rates}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="step the scheduler from a hook")
    args = parser.parse_args()

    model = Model(args.workaround)
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=3,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, DataLoader(torch.ones(8, 1)))
    check_rates(model.rates)


if __name__ == "__main__":
    main()
