# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.1.4", "pytorch-lightning==2.1.4", "torch==2.1.0"]
#
# [tool.uv]
# exclude-newer = "2024-02-02T00:00:00Z"
#
# [tool.ddp-repro]
# title = "seed_everything() without a number seeds each rank differently, so their samples overlap"
# url = "https://github.com/Lightning-AI/pytorch-lightning/pull/18846"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/18846"
# workaround = "Pass seed_everything a number."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "<2.2.0" }
# symptom.type = "AssertionError"
# symptom.message = '^with seeds (\d+) and (?!\1,)\d+, the ranks left out [1-9]\d* of 128 samples$'
# symptom.through = ["check_shards"]
# ///
"""After `seed_everything()`, the ranks should still train on each sample once an epoch.

Without an argument, each process picks a random seed, and Lightning shuffles that rank's
DistributedSampler with it. Start the ranks with `torchrun --nproc_per_node 2` or srun: those that
Lightning starts itself inherit the seed of rank 0.
"""

from __future__ import annotations

import argparse

import lightning.pytorch as pl
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

SAMPLES = 128


class Model(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.seen: list[int] = []

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        self.seen += batch.tolist()
        return self.layer(batch.float().unsqueeze(1)).mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def check_shards(seeds: tuple[int, int], shards: tuple[list[int], list[int]]) -> None:
    seen = sorted(shards[0] + shards[1])
    lost = SAMPLES - len(set(seen))
    assert seen == list(range(SAMPLES)), (
        f"with seeds {seeds[0]} and {seeds[1]}, the ranks left out {lost} of {SAMPLES} samples"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="pass an explicit seed")
    args = parser.parse_args()

    seed = pl.seed_everything(42) if args.workaround else pl.seed_everything()
    model = Model()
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
    trainer.fit(model, DataLoader(range(SAMPLES), batch_size=32, shuffle=True))
    ranks = [None, None]
    dist.all_gather_object(ranks, (seed, model.seen))
    seeds, shards = zip(*ranks)
    check_shards(seeds, shards)


if __name__ == "__main__":
    main()
