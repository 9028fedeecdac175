# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.5.6", "pytorch-lightning==2.5.6", "torch==2.9.1"]
#
# [tool.uv]
# exclude-newer = "2025-11-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "A backbone unfrozen by BackboneFinetuning drifts apart between ranks"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/20340"
# workaround = "Leave requires_grad on, and give the backbone a learning rate of 0 until it should train."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
# gpus = 2
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "" }
# symptom.type = "AssertionError"
# symptom.message = '^the backbone weight should be 0\.75 on every rank, but is 0\.(875|625) on this one$'
# symptom.through = ["check_backbone"]
# ///
"""A backbone that `BackboneFinetuning` unfreezes should stay the same on all ranks.

DDP reduces only the parameters that required gradients when it wrapped the model, and the callback
freezes the backbone before that. Once unfrozen, each rank's copy follows its own gradients.
"""

import argparse

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader, DistributedSampler

RATE = 0.25


class Model(pl.LightningModule):
    def __init__(self, workaround: bool) -> None:
        super().__init__()
        self.workaround = workaround
        self.backbone = torch.nn.Linear(1, 1, bias=False)
        self.head = torch.nn.Linear(1, 1, bias=False)
        for weight in self.parameters():
            torch.nn.init.ones_(weight)

    def train_dataloader(self) -> DataLoader:
        data = torch.tensor([[1.0], [3.0]])  # One sample for each rank.
        return DataLoader(data, sampler=DistributedSampler(data, shuffle=False))

    def on_train_epoch_start(self) -> None:
        if self.workaround and self.current_epoch == 1:
            self.trainer.optimizers[0].param_groups[1]["lr"] = RATE

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        return self.head(self.backbone(batch)).sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = torch.optim.SGD(self.head.parameters(), lr=RATE)
        if self.workaround:
            optimizer.add_param_group({"params": self.backbone.parameters(), "lr": 0.0})
        return optimizer


def check_backbone(weight: float) -> None:
    """Epoch 0 takes the head to 0.5, so the backbone's gradients in epoch 1 are 0.5 and 1.5."""
    assert weight == 0.75, f"the backbone weight should be 0.75 on every rank, but is {weight} on this one"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="hold the backbone with a zero rate")
    parser.add_argument("--gpu", action="store_true", help="use two GPUs and nccl")
    args = parser.parse_args()

    model = Model(args.workaround)
    finetuning = pl.callbacks.BackboneFinetuning(unfreeze_backbone_at_epoch=1, backbone_initial_lr=RATE)
    trainer = pl.Trainer(
        accelerator="cuda" if args.gpu else "cpu",
        devices=2,
        strategy="ddp",
        max_epochs=2,
        callbacks=[] if args.workaround else [finetuning],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model)
    check_backbone(model.backbone.weight.item())


if __name__ == "__main__":
    main()
