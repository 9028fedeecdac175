# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.2.5", "pytorch-lightning==2.2.5", "torch==2.2.2", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2024-05-23T00:00:00Z"
#
# [tool.ddp-repro]
# title = "OnExceptionCheckpoint turns one rank's exception into a silent hang"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/20187"
# workaround = "Leave OnExceptionCheckpoint out under DDP, and save checkpoints at intervals."
# divergence = ["exception"]
# needs = { lightning = ">=2.0", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = ">=2.1.0" }
# symptom.waits.0 = ["optimizer_step", "backward"]
# symptom.waits.1 = ["on_exception", "save_checkpoint", "barrier"]
# ///
"""An exception on one rank should come out of `fit` and end the job.

OnExceptionCheckpoint first saves a checkpoint, which since Lightning 2.1 ends in a barrier. The healthy
rank waits for gradients instead, so the exception is not printed before the process group times out.
"""

import argparse
import re

import lightning.pytorch as pl
import torch
from lightning.pytorch.callbacks import OnExceptionCheckpoint
from torch.utils.data import DataLoader

LOST_PEER = "Connection (closed|reset) by peer|Broken pipe"


class Model(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        if self.global_rank == 1 and batch_idx == 2:
            raise ValueError("corrupt sample")
        return self.weight.sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=1.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="leave the callback out")
    args = parser.parse_args()

    trainer = pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        callbacks=[] if args.workaround else [OnExceptionCheckpoint(".")],
        max_epochs=1,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    try:
        trainer.fit(Model(), DataLoader(range(8)))
    except (ValueError, RuntimeError) as error:
        # Rank 1 gets its own error, and rank 0 learns that rank 1 has gone.
        if not re.search([LOST_PEER, "^corrupt sample$"][trainer.global_rank], str(error)):
            raise
    else:
        raise AssertionError("fit returned although rank 1 raised")
    assert trainer.global_step == 2, f"the job ended after {trainer.global_step} steps, not 2"


if __name__ == "__main__":
    main()
