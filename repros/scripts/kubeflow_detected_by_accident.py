# /// script
# requires-python = ">=3.10,<3.11"
# dependencies = ["lightning==1.9.5", "torch==1.13.1", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2023-04-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "In a Kubernetes pod, devices=2 starts one process and drops half the data"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/13374"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/18137"
# workaround = "Pass plugins=[LightningEnvironment()]."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# # A job of one pod. Only the presence of KUBERNETES_PORT matters: nothing connects to it.
# [[tool.ddp-repro.case]]
# launch.env.KUBERNETES_PORT = "tcp://127.0.0.1:443"
# launch.env.WORLD_SIZE = "1"
# launch.env.RANK = "0"
# affects = { lightning = "<2.0.7" }
# symptom.type = "AssertionError"
# symptom.message = "^8 of 16 samples were never trained, with world size 1 in the pod$"
# symptom.through = ["check_samples"]
# ///
"""`Trainer(devices=2)`, started once in a Kubernetes pod, should start a second rank and train on everything.

Run it with the variables above, MASTER_ADDR and MASTER_PORT. Lightning takes them to mean that Kubeflow has
started every rank, so it starts none, but it still splits the data in two.
"""

from __future__ import annotations

import argparse

import lightning.pytorch as pl
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch.utils.data import DataLoader

SAMPLES = 16


class Model(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.counts = torch.zeros(SAMPLES, dtype=torch.long)

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        self.counts += batch.bincount(minlength=SAMPLES)
        return self.weight.sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=1.0)


def check_samples(counts: list[int], world_size: int) -> None:
    lost = counts.count(0)
    assert not lost, (
        f"{lost} of {SAMPLES} samples were never trained, with world size {world_size} in the pod"
    )
    assert counts == [1] * SAMPLES, f"some samples were trained more than once: {counts}"
    assert world_size == 2, f"two ranks should have trained, but {world_size} did"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="name the cluster environment")
    args = parser.parse_args()

    model = Model()
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        plugins=[LightningEnvironment()] if args.workaround else None,
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, DataLoader(range(SAMPLES), batch_size=4))
    torch.distributed.all_reduce(model.counts)
    check_samples(model.counts.tolist(), trainer.world_size)


if __name__ == "__main__":
    main()
