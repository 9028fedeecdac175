# /// script
# requires-python = ">=3.10,<3.11"
# dependencies = ["lightning==1.9.5", "torch==1.13.1"]
#
# [tool.uv]
# exclude-newer = "2023-04-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "Without a seed, shuffle=True gives ranks overlapping samples and skips others"
# url = "https://github.com/Lightning-AI/pytorch-lightning/pull/17713"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/17713"
# workaround = "Call seed_everything with the same number on every rank."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "<2.0.3" }
# symptom.type = "AssertionError"
# symptom.message = '^of 128 samples, ([1-9]\d*) were trained on both ranks and \1 on neither$'
# symptom.through = ["check_shards"]
# ///
"""With `shuffle=True`, the ranks should train on each sample once an epoch, with or without a seed.

Lightning shards the output of the loader's RandomSampler. Unseeded, that is another permutation in each
process. Two such shards fit together by chance less than once in 10**37 runs.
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


def check_shards(first: list[int], second: list[int]) -> None:
    shared, lost = set(first) & set(second), set(range(SAMPLES)) - {*first, *second}
    assert sorted(first + second) == list(range(SAMPLES)), (
        f"of {SAMPLES} samples, {len(shared)} were trained on both ranks and {len(lost)} on neither"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="seed every rank alike")
    args = parser.parse_args()

    if args.workaround:
        pl.seed_everything(42)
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
    shards: list[list[int]] = [[], []]
    dist.all_gather_object(shards, model.seen)
    check_shards(*shards)


if __name__ == "__main__":
    main()
