# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.5.6", "pytorch-lightning==2.5.6", "torch==2.9.1", "torchmetrics"]
#
# [tool.uv]
# exclude-newer = "2025-11-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "Test metrics count some samples twice when the data does not divide among the ranks"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/5060"
# workaround = "Test on one device, or shard without padding and reduce with a torchmetrics metric."
# pitfall = true
# needs = { lightning = ">=1.8.6", torch = ">=1.13", torchmetrics = ">=0.11" }
# gpus = 2
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "" }
# symptom.type = "AssertionError"
# symptom.message = '^the mean of 5 samples is 2, but the test reports 3\.33 over 6$'
# symptom.through = ["check_metrics"]
# ///
"""`Trainer.test` should report the same metrics on any number of devices.

The DistributedSampler that Lightning adds repeats the first samples until all ranks have equally many,
and the metrics count the repeats. Lightning warns about this and recommends testing on one device.
"""

from __future__ import annotations

import argparse
from typing import Iterator

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader, DistributedSampler
from torchmetrics import MeanMetric, SumMetric


class UnpaddedSampler(DistributedSampler):
    def __iter__(self) -> Iterator[int]:
        return iter(range(self.rank, len(self.dataset), self.num_replicas))

    def __len__(self) -> int:
        return len(range(self.rank, len(self.dataset), self.num_replicas))


class Model(pl.LightningModule):
    def __init__(self, workaround: bool) -> None:
        super().__init__()
        self.workaround = workaround
        self.mean = MeanMetric()
        self.count = SumMetric()

    def test_dataloader(self) -> DataLoader:
        errors = torch.tensor([10.0, 0.0, 0.0, 0.0, 0.0])
        return DataLoader(errors, sampler=UnpaddedSampler(errors) if self.workaround else None)

    def test_step(self, errors: torch.Tensor, batch_idx: int) -> None:
        self.mean.update(errors)
        self.count.update(torch.ones_like(errors))
        self.log_dict({"mean": self.mean, "count": self.count})


def check_metrics(mean: float, count: float) -> None:
    assert (mean, count) == (2, 5), (
        f"the mean of 5 samples is 2, but the test reports {mean:.3g} over {count:g}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="shard the data without padding")
    parser.add_argument("--gpu", action="store_true", help="use two GPUs and nccl")
    args = parser.parse_args()

    trainer = pl.Trainer(
        accelerator="cuda" if args.gpu else "cpu",
        devices=2,
        strategy="ddp",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    (metrics,) = trainer.test(Model(args.workaround), verbose=False)
    check_metrics(metrics["mean"], metrics["count"])


if __name__ == "__main__":
    main()
