# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.5.6", "pytorch-lightning==2.5.6", "torch==2.9.1"]
#
# [tool.uv]
# exclude-newer = "2025-11-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "DDP training shuffles the order that a custom sampler chose"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/21447"
# workaround = "Shard the order yourself, in a subclass of DistributedSampler."
# pitfall = true
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "" }
# symptom.type = "AssertionError"
# symptom.message = '^this rank trained on (\[3, 0, 5, 6\]|\[7, 4, 2, 1\]), but its share is '
# symptom.through = ["check_order"]
# ///
"""The ranks should take turns through the order of a custom sampler, which one device follows exactly.

Lightning wraps the sampler in a DistributedSampler, and always sets `shuffle=True` on it for training.
"""

from __future__ import annotations

import argparse
from typing import Iterator

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader, DistributedSampler, Sampler

ORDER = [7, 6, 5, 4, 3, 2, 1, 0]


class Curriculum(Sampler):
    def __init__(self, order: list[int]) -> None:
        self.order = order

    def __iter__(self) -> Iterator[int]:
        return iter(self.order)

    def __len__(self) -> int:
        return len(self.order)


class ShardedCurriculum(DistributedSampler):
    def __iter__(self) -> Iterator[int]:
        return iter(self.dataset[self.rank :: self.num_replicas])


class Model(pl.LightningModule):
    def __init__(self, workaround: bool) -> None:
        super().__init__()
        self.workaround = workaround
        self.layer = torch.nn.Linear(1, 1)
        self.seen: list[int] = []

    def train_dataloader(self) -> DataLoader:
        return DataLoader(
            range(8), sampler=ShardedCurriculum(ORDER) if self.workaround else Curriculum(ORDER)
        )

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        self.seen += batch.tolist()
        return self.layer(batch.float()).mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def check_order(seen: list[int], share: list[int]) -> None:
    assert seen == share, f"this rank trained on {seen}, but its share is {share}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="shard the order in the sampler")
    args = parser.parse_args()

    model = Model(args.workaround)
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model)
    check_order(model.seen, ORDER[trainer.global_rank :: 2])


if __name__ == "__main__":
    main()
