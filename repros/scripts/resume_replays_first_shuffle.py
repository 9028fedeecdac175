# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.5.6", "pytorch-lightning==2.5.6", "torch==2.9.1"]
#
# [tool.uv]
# exclude-newer = "2025-11-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "The first epoch after resuming repeats the sample order of epoch 0"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/21938"
# workaround = "Load the data with num_workers=0."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = ">=2.5.3" }
# symptom.type = "AssertionError"
# symptom.message = '^the resumed epoch 2 has the order of epochs \[0\] of the uninterrupted run$'
# symptom.through = ["check_order"]
# ///
"""A run resumed from an end-of-epoch checkpoint should see the data in the order of an uninterrupted run.

Lightning creates the loader's iterator before it tells the sampler the restored epoch. A loader with
workers draws its indices at once, and so shuffles them for epoch 0.
"""

from __future__ import annotations

import argparse

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader, DistributedSampler


class Model(pl.LightningModule):
    def __init__(self, workers: int) -> None:
        super().__init__()
        self.workers = workers
        self.layer = torch.nn.Linear(1, 1)
        self.orders: dict[int, list[int]] = {}

    def train_dataloader(self) -> DataLoader:
        data = range(16)
        return DataLoader(data, batch_size=4, sampler=DistributedSampler(data), num_workers=self.workers)

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        self.orders.setdefault(self.current_epoch, []).extend(batch.tolist())
        return self.layer(batch.float().unsqueeze(1)).mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def train(workers: int, checkpoint: pl.Callback, resume_from: str | None = None) -> dict[int, list[int]]:
    model = Model(workers)
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=3,
        callbacks=[checkpoint],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, ckpt_path=resume_from)
    return model.orders


def check_order(uninterrupted: dict[int, list[int]], resumed: dict[int, list[int]]) -> None:
    assert list(resumed) == [2], f"the resumed run trained epochs {list(resumed)}, not epoch 2 alone"
    same = [epoch for epoch, order in uninterrupted.items() if order == resumed[2]]
    assert same == [2], f"the resumed epoch 2 has the order of epochs {same} of the uninterrupted run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="load the data without workers")
    args = parser.parse_args()

    workers = 0 if args.workaround else 1
    checkpoint = pl.callbacks.ModelCheckpoint(every_n_epochs=2)  # Saves once, at the end of epoch 1.
    uninterrupted = train(workers, checkpoint)
    resumed = train(workers, pl.callbacks.ModelCheckpoint(every_n_epochs=2), checkpoint.best_model_path)
    check_order(uninterrupted, resumed)


if __name__ == "__main__":
    main()
