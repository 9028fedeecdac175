"""A Lightning job whose steps compute for a given time, and sync two metrics. It prints its median step."""

import sys
import time
from itertools import pairwise
from statistics import median

import lightning.pytorch as pl
import torch
from fit import Model
from torch.utils.data import DataLoader

SECONDS, STEPS = float(sys.argv[1]), int(sys.argv[2])
starts = []


class Timed(Model):
    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        starts.append(time.monotonic())
        # By the clock, since a shared machine's speed drifts by far more than is to be measured.
        while time.monotonic() < starts[-1] + SECONDS:
            pass
        loss = super().training_step(batch, batch_idx)
        self.log_dict({"loss": loss, "twice": 2 * loss}, sync_dist=True)
        return loss


quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, **quiet)
trainer.fit(Timed(), DataLoader(torch.ones(2 * STEPS, 4)))
print("median step", median(later - start for start, later in pairwise(starts)))
torch.distributed.destroy_process_group()
