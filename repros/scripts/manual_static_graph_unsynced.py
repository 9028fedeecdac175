# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.5.6", "pytorch-lightning==2.5.6", "torch==2.9.1"]
#
# [tool.uv]
# exclude-newer = "2025-11-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "Manual optimization with static_graph=True applies gradients that were not averaged"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/18086"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/21251"
# workaround = "Leave static_graph off."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
# gpus = 2
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "<2.6.0" }
# symptom.type = "AssertionError"
# symptom.message = '^the mean gradient is always 2, but this rank applied \[([13])\.0, (\1|2)\.0, \2\.0\]$'
# symptom.through = ["check_gradients"]
# ///
"""`manual_backward` should average gradients over the ranks, with or without `static_graph=True`.

With a static graph, DDP starts its first reduction from a node that it adds to the output of `forward`.
Manual optimization runs the backward pass inside that `forward`, before the node exists.
On torch 1.13 only the first step goes unreduced; on torch 2.1 and later, every step does.
Also reported as https://github.com/Lightning-AI/pytorch-lightning/issues/20704.
"""

from __future__ import annotations

import argparse

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader, DistributedSampler


class Model(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.layer = torch.nn.Linear(1, 1, bias=False)
        self.gradients: list[float] = []

    def train_dataloader(self) -> DataLoader:
        data = torch.tensor([[1.0], [3.0]] * 3)  # Rank 0 gets the ones, and rank 1 the threes.
        return DataLoader(data, sampler=DistributedSampler(data, shuffle=False))

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> None:
        optimizer = self.optimizers()
        optimizer.zero_grad()
        self.manual_backward(self.layer(batch).sum())
        self.gradients.append(self.layer.weight.grad.item())
        optimizer.step()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def check_gradients(gradients: list[float]) -> None:
    assert gradients == [2, 2, 2], f"the mean gradient is always 2, but this rank applied {gradients}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="turn static_graph off")
    parser.add_argument("--gpu", action="store_true", help="use two GPUs and nccl")
    args = parser.parse_args()

    model = Model()
    trainer = pl.Trainer(
        accelerator="cuda" if args.gpu else "cpu",
        devices=2,
        strategy=pl.strategies.DDPStrategy(static_graph=not args.workaround),
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model)
    check_gradients(model.gradients)


if __name__ == "__main__":
    main()
