# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.0.9.post0", "pytorch-lightning==2.0.9.post0", "torch==2.1.0", "numpy<2"]
#
# [tool.uv]
# exclude-newer = "2023-10-05T00:00:00Z"
#
# [tool.ddp-repro]
# title = "More devices than torchrun started processes silently drops data"
# url = "https://github.com/Lightning-AI/pytorch-lightning/pull/18292"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/18292"
# workaround = "Set devices from LOCAL_WORLD_SIZE, and num_nodes to torchrun's --nnodes."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# # The variables of `torchrun --nproc_per_node=2`.
# [[tool.ddp-repro.case]]
# launch.launcher = "env"
# launch.nodes = [2]
# launch.env.TORCHELASTIC_RUN_ID = "none"
# affects = { lightning = "<2.1.0" }
# symptom.type = "AssertionError"
# symptom.message = "^8 of 16 samples were never trained, with world size 2$"
# symptom.through = ["check_samples"]
# ///
"""`Trainer(devices=4)` under `torchrun --nproc_per_node=2` should train on every sample, or be refused.

Lightning splits the data by `devices`, and only two of the four shares have a process. Lightning 2.1 refuses.
"""

from __future__ import annotations

import argparse
import os

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader

SAMPLES = 16
REFUSAL = "You set `devices=4` and `num_nodes=1` in Lightning, but the product (4 * 1) does not match"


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
    assert not lost, f"{lost} of {SAMPLES} samples were never trained, with world size {world_size}"
    assert counts == [1] * SAMPLES, f"some samples were trained more than once: {counts}"
    assert world_size == 2, f"two ranks should have trained, but {world_size} did"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="take the device count from torchrun")
    args = parser.parse_args()

    model = Model()
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=int(os.environ["LOCAL_WORLD_SIZE"]) if args.workaround else 4,
        strategy="ddp",
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    try:
        trainer.fit(model, DataLoader(range(SAMPLES), batch_size=4))
    except ValueError as error:
        if not str(error).startswith(REFUSAL):
            raise
        print(f"Rightly refused: {error}")
        # The refusal comes before the rendezvous. Meeting here shows that both ranks were refused.
        torch.distributed.init_process_group("gloo")
        torch.distributed.barrier()
        return
    torch.distributed.all_reduce(model.counts)
    check_samples(model.counts.tolist(), trainer.world_size)


if __name__ == "__main__":
    main()
