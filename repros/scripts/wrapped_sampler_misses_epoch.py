# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.5.6", "pytorch-lightning==2.5.6", "torch==2.9.1"]
#
# [tool.uv]
# exclude-newer = "2025-11-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "Under DDP, a custom sampler's set_epoch() is never called"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/21454"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/21456"
# workaround = "Call the sampler's set_epoch() in on_train_epoch_start."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "<2.6.1" }
# symptom.type = "AssertionError"
# symptom.message = '^epochs 0, 1 and 2 trained on the chunks \[0, 0, 0\]$'
# symptom.through = ["check_chunks"]
# ///
"""Lightning should call `set_epoch` on a custom sampler under DDP, as it does on one device.

It wraps the sampler in a DistributedSamplerWrapper, which keeps the epoch to itself.
"""

from __future__ import annotations

import argparse
from typing import Iterator

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader, Sampler


class ChunkSampler(Sampler):
    """Moves on to the next two samples in each epoch."""

    def __init__(self) -> None:
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        return iter([2 * self.epoch, 2 * self.epoch + 1])

    def __len__(self) -> int:
        return 2


class Model(pl.LightningModule):
    def __init__(self, workaround: bool) -> None:
        super().__init__()
        self.workaround = workaround
        self.layer = torch.nn.Linear(1, 1)
        self.sampler = ChunkSampler()
        self.chunks: list[int] = []

    def on_train_epoch_start(self) -> None:
        if self.workaround:
            self.sampler.set_epoch(self.current_epoch)

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        self.chunks.append(batch.item() // 2)
        return self.layer(batch.float()).mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def check_chunks(chunks: list[int]) -> None:
    assert chunks == [0, 1, 2], f"epochs 0, 1 and 2 trained on the chunks {chunks}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="set the epoch from a hook")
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
    trainer.fit(model, DataLoader(range(6), sampler=model.sampler))
    check_chunks(model.chunks)


if __name__ == "__main__":
    main()
