"""A Lightning job whose steps compute for a given time, and sync two metrics.

It switches the recording of collectives off and on every few steps, since two runs on a shared machine
differ by more than is to be measured. It prints the median step without it and with it.
"""

import sys
import time
from itertools import pairwise
from statistics import median

import lightning.pytorch as pl
import torch
from fit import Model
from torch.utils.data import DataLoader

SECONDS, STEPS = float(sys.argv[1]), int(sys.argv[2])
BLOCK = 5
starts = []
recording = sys.modules["ddp_inrank.observing.collectives"]


class Timed(Model):
    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        if batch_idx % (2 * BLOCK) == 0:
            recording._libraries.pop()._destroy()
        elif batch_idx % BLOCK == 0:
            recording._add_kernels(torch)
        starts.append(time.monotonic())
        while time.monotonic() < starts[-1] + SECONDS:
            pass
        loss = super().training_step(batch, batch_idx)
        self.log_dict({"loss": loss, "twice": 2 * loss}, sync_dist=True)
        return loss


quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, **quiet)
trainer.fit(Timed(), DataLoader(torch.ones(2 * STEPS, 4)))
lengths = [later - start for start, later in pairwise(starts)]
# The first step of a block is the first with new kernels, and the last one includes the switch.
blocks = [lengths[start + 1 : start + BLOCK - 1] for start in range(0, STEPS, BLOCK)]
print("median steps", *(median(length for block in blocks[half::2] for length in block) for half in (0, 1)))
torch.distributed.destroy_process_group()
