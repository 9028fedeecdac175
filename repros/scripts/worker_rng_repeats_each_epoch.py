# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.5.6", "pytorch-lightning==2.5.6", "torch==2.9.1"]
#
# [tool.uv]
# exclude-newer = "2025-11-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "With seed_everything(workers=True), loader workers draw the same torch noise in every epoch"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/20412"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/21399"
# workaround = "Seed the workers in a worker_init_fn of your own."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = ">=2.4.0,<2.6.1" }
# symptom.type = "AssertionError"
# symptom.message = '^2 of 6 draws are distinct: \[\[(\d+), \1, \1\], \[(\d+), \2, \2\]\]$'
# symptom.through = ["check_draws"]
# ///
"""After `seed_everything(seed, workers=True)`, random augmentations should differ by rank and by epoch.

Lightning puts the loader's base seed, which changes with each epoch, into the upper 32 bits of the
worker's seed. torch's CPU generator reads only the lower 32.
"""

from __future__ import annotations

import argparse
import os

import lightning.pytorch as pl
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset


class Noise(Dataset):
    def __len__(self) -> int:
        return 2  # One sample for each rank.

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.randint(1_000_000, (1,))


class Model(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.draws: list[int] = []

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        self.draws.append(batch.item())
        return self.layer(batch.float()).mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def seed_worker(worker_id: int) -> None:
    """torch's own seed differs by epoch and worker. Make it differ by rank as well."""
    worker = torch.utils.data.get_worker_info()
    torch.manual_seed(worker.seed + int(os.environ["RANK"]) * worker.num_workers)


def check_draws(draws: list[list[int]]) -> None:
    distinct = len({*draws[0], *draws[1]})
    assert distinct == 6, f"{distinct} of 6 draws are distinct: {draws}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="seed the workers without Lightning")
    args = parser.parse_args()

    pl.seed_everything(42, workers=True)
    model = Model()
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
    trainer.fit(
        model, DataLoader(Noise(), num_workers=1, worker_init_fn=seed_worker if args.workaround else None)
    )
    draws: list[list[int]] = [[], []]
    dist.all_gather_object(draws, model.draws)
    check_draws(draws)


if __name__ == "__main__":
    main()
