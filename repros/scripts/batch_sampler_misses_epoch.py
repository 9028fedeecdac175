# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.5.6", "pytorch-lightning==2.5.6", "torch==2.9.1"]
#
# [tool.uv]
# exclude-newer = "2025-11-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "A batch sampler's set_epoch() is never called"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/13316"
# workaround = "Call trainer.train_dataloader.batch_sampler.set_epoch() in on_train_epoch_start."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = ">=2.0.0" }
# symptom.type = "AssertionError"
# symptom.message = '^the crops should grow as \[8, 16, 32\], but their sizes were \[8, 8, 8\]$'
# symptom.through = ["check_sizes"]
# ///
"""Lightning should call `set_epoch` on a batch sampler, as it does on a sampler.

The report was fixed in the 1.x series. Since https://github.com/Lightning-AI/pytorch-lightning/pull/16826,
Lightning tells only `loader.sampler` and `loader.batch_sampler.sampler`, and no longer the batch sampler.
"""

from __future__ import annotations

import argparse
from typing import Iterator

import lightning.pytorch as pl
import torch
from torch.utils.data import BatchSampler, DataLoader, Dataset, SequentialSampler


class GrowingCrops(BatchSampler):
    """Asks for one crop size throughout a batch, and doubles it in each epoch."""

    epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        for batch in super().__iter__():
            yield [(index, 8 * 2**self.epoch) for index in batch]


class Crops(Dataset):
    def __getitem__(self, request: tuple[int, int]) -> torch.Tensor:
        index, size = request
        return torch.full((size, 1), float(index))

    def __len__(self) -> int:
        return 4  # One batch for each rank.


class Model(pl.LightningModule):
    def __init__(self, workaround: bool) -> None:
        super().__init__()
        self.workaround = workaround
        self.layer = torch.nn.Linear(1, 1)
        self.sizes: list[int] = []

    def on_train_epoch_start(self) -> None:
        if self.workaround:
            self.trainer.train_dataloader.batch_sampler.set_epoch(self.current_epoch)

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        self.sizes.append(batch.shape[1])
        return self.layer(batch).mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def check_sizes(sizes: list[int]) -> None:
    assert sizes == [8, 16, 32], f"the crops should grow as [8, 16, 32], but their sizes were {sizes}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="set the epoch from a hook")
    args = parser.parse_args()

    model, data = Model(args.workaround), Crops()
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
    batches = GrowingCrops(SequentialSampler(data), batch_size=2, drop_last=False)
    trainer.fit(model, DataLoader(data, batch_sampler=batches))
    check_sizes(model.sizes)


if __name__ == "__main__":
    main()
