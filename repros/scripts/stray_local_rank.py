# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==1.8.6", "torch==1.13.1", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2022-12-22T00:00:00Z"
#
# [tool.ddp-repro]
# title = "A stray LOCAL_RANK or SLURM variable hangs DDP or drops half the data"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/16313"
# workaround = "Unset LOCAL_RANK and the SLURM_* variables when you start the script yourself."
# needs = { lightning = ">=1.8", torch = ">=1.13" }
# gpus = 2
#
# # A container that sets LOCAL_RANK, inside `srun --pty bash`.
# [[tool.ddp-repro.case]]
# name = "reported"
# launch.env.LOCAL_RANK = "0"
# launch.env.SLURM_JOB_NAME = "bash"
# launch.env.SLURM_NTASKS = "2"
# launch.env.SLURM_NTASKS_PER_NODE = "2"
# launch.env.SLURM_NNODES = "1"
# launch.env.SLURM_PROCID = "0"
# launch.env.SLURM_LOCALID = "0"
# launch.env.SLURM_NODEID = "0"
# affects = { lightning = "" }
# symptom.waits.0 = ["setup_distributed", "init_process_group", "_create_c10d_store"]
#
# [[tool.ddp-repro.case]]
# name = "without_slurm"
# launch.env.LOCAL_RANK = "0"
# affects = { lightning = "" }
# symptom.waits.0 = ["setup_distributed", "init_process_group", "_create_c10d_store"]
#
# # `sbatch --ntasks-per-node=2`, with `python` where `srun python` belongs.
# [[tool.ddp-repro.case]]
# name = "slurm_without_srun"
# launch.env.SLURM_JOB_NAME = "train"
# launch.env.SLURM_NTASKS = "2"
# launch.env.SLURM_NTASKS_PER_NODE = "2"
# launch.env.SLURM_PROCID = "0"
# launch.env.SLURM_LOCALID = "0"
# launch.env.SLURM_NODEID = "0"
# affects = { lightning = "" }
# symptom.waits.0 = ["setup_distributed", "init_process_group", "_create_c10d_store"]
#
# # `srun --ntasks=1`.
# [[tool.ddp-repro.case]]
# name = "slurm_one_task"
# launch.env.SLURM_JOB_NAME = "train"
# launch.env.SLURM_NTASKS = "1"
# launch.env.SLURM_PROCID = "0"
# launch.env.SLURM_LOCALID = "0"
# launch.env.SLURM_NODEID = "0"
# affects = { lightning = "" }
# symptom.type = "AssertionError"
# symptom.message = "^8 of 16 samples were never trained, with world size 1$"
# symptom.through = ["check_samples"]
#
# # `srun --ntasks-per-node=1`, which Lightning refuses from 2.1.
# [[tool.ddp-repro.case]]
# name = "slurm_one_task_per_node"
# launch.env.SLURM_JOB_NAME = "train"
# launch.env.SLURM_NTASKS = "1"
# launch.env.SLURM_NTASKS_PER_NODE = "1"
# launch.env.SLURM_PROCID = "0"
# launch.env.SLURM_LOCALID = "0"
# launch.env.SLURM_NODEID = "0"
# affects = { lightning = "<2.1.0" }
# symptom.type = "AssertionError"
# symptom.message = "^8 of 16 samples were never trained, with world size 1$"
# symptom.through = ["check_samples"]
#
# # An interactive job that is not named `bash`.
# [[tool.ddp-repro.case]]
# name = "slurm_interactive"
# launch.env.SLURM_JOB_NAME = "interactive"
# launch.env.SLURM_NTASKS = "1"
# launch.env.SLURM_PROCID = "0"
# launch.env.SLURM_LOCALID = "0"
# launch.env.SLURM_NODEID = "0"
# affects = { lightning = "<1.9.5" }
# symptom.type = "AssertionError"
# symptom.message = "^8 of 16 samples were never trained, with world size 1$"
# symptom.through = ["check_samples"]
# ///
"""`Trainer(devices=2)`, started once, should train on every sample or say why it cannot.

Run it as `LOCAL_RANK=0 python stray_local_rank.py`, or with the variables of another case above.
Lightning takes them as proof that a launcher has started rank 1. Rank 0 then waits for it, or, if SLURM
says that there is one task, trains alone on its half of the data.
"""

from __future__ import annotations

import argparse
import os

import lightning.pytorch as pl
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

SAMPLES = 16
REFUSAL = "You set `devices=2` in Lightning, but the number of tasks per node configured in SLURM"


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


def unset_stray_variables() -> None:
    if "STRAY_VARIABLES_UNSET" in os.environ:
        return  # Lightning started this rank, so its LOCAL_RANK is real.
    for name in list(os.environ):
        if name == "LOCAL_RANK" or name.startswith("SLURM_"):
            del os.environ[name]
    os.environ["STRAY_VARIABLES_UNSET"] = "1"


def check_samples(counts: list[int], world_size: int) -> None:
    lost = counts.count(0)
    assert not lost, f"{lost} of {SAMPLES} samples were never trained, with world size {world_size}"
    assert counts == [1] * SAMPLES, f"some samples were trained more than once: {counts}"
    assert world_size == 2, f"two devices were asked for, but {world_size} trained"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="unset the stray variables")
    parser.add_argument("--gpu", action="store_true", help="use two GPUs and nccl")
    args = parser.parse_args()

    if args.workaround:
        unset_stray_variables()
    model = Model()
    trainer = pl.Trainer(
        accelerator="cuda" if args.gpu else "cpu",
        devices=2,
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
        if args.workaround or not str(error).startswith(REFUSAL):
            raise
        print(f"Rightly refused: {error}")
        return
    # `counts` outlives the group: gloo can deadlock if it is destroyed while freeing a collective's tensor.
    counts = torch.tensor(model.seen).bincount(minlength=SAMPLES).to(trainer.strategy.root_device)
    dist.all_reduce(counts)
    world_size = dist.get_world_size()
    dist.destroy_process_group()
    check_samples(counts.tolist(), world_size)


if __name__ == "__main__":
    main()
