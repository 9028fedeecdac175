# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.2.5", "pytorch-lightning==2.2.5", "torch==2.2.2", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2024-05-23T00:00:00Z"
#
# [tool.ddp-repro]
# title = "Logging a CPU tensor with sync_dist=True crashes on GPUs"
# url = "https://github.com/mehta-lab/VisCy/issues/72"
# workaround = "Log value.to(self.device), or a Python float."
# stand-in = "torch's lazy device, in a process group that, like nccl, has no CPU backend."
# needs = { lightning = ">=1.8", torch = ">=2.1" }
# gpus = 2
#
# [[tool.ddp-repro.case]]
# affects = { lightning = ">=2.1.0" }
# symptom.type = "RuntimeError"
# symptom.message = "No backend type associated with device type cpu"
# symptom.through = ["_run_sanity_check", "on_epoch_end", "compute", "_sync_ddp", "all_reduce"]
# ///
"""`self.log(name, cpu_tensor, sync_dist=True)` should give the mean over all ranks.

Lightning 2.1 stopped moving logged tensors to the module's device, and nccl cannot reduce them on the CPU.
Also reported as https://github.com/Lightning-AI/pytorch-lightning/issues/18803.
"""

import argparse

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader


class Model(pl.LightningModule):
    def __init__(self, workaround: bool) -> None:
        super().__init__()
        self.workaround = workaround
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        return self.layer(batch).sum()

    def validation_step(self, batch: torch.Tensor, batch_idx: int) -> None:
        score = torch.tensor([1.0, 4.0][self.global_rank])  # On the CPU, like any score made from NumPy.
        self.log("score", score.to(self.device) if self.workaround else score, sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="move the tensor before logging it")
    parser.add_argument("--gpu", action="store_true", help="use two GPUs and nccl, not the stand-in")
    args = parser.parse_args()

    if args.gpu:
        strategy = "ddp"
    else:
        from _standin import DEVICE_ONLY_BACKEND, StandInDDP

        strategy = StandInDDP(process_group_backend=DEVICE_ONLY_BACKEND)
    trainer = pl.Trainer(
        accelerator="cuda" if args.gpu else "cpu",
        devices=2,
        strategy=strategy,
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    data = torch.ones(4, 1)
    trainer.fit(Model(args.workaround), DataLoader(data), DataLoader(data))
    torch.distributed.destroy_process_group()

    score = trainer.callback_metrics["score"].item()
    assert score == 2.5, f"the ranks logged 1 and 4, but their synced mean is {score}"


if __name__ == "__main__":
    main()
