"""A Lightning job whose steps stream through memory for a given time, and sync two metrics.

It switches recording off and on every few steps, since two runs on a shared machine differ by more than is
to be measured. It prints the median step without it and with it, and the first step.

The ballast has gradients and is checked like any parameter. It is not trained, which would take seconds.
"""

import sys
import time
from itertools import pairwise
from statistics import median

import lightning.pytorch as pl
import torch
from fit import Model
from torch.utils.data import DataLoader

SECONDS, STEPS, BALLAST = float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
BLOCK, TENSORS = 6, 200
starts = []
collectives = sys.modules["ddp_inrank.observing.collectives"]
ledger = sys.modules["ddp_inrank.auditing.ledger"]
ledger.is_due = lambda number: True  # the dearest part of a job is its start
scratch = torch.ones(2_000_000)


class LeavesBallast(torch.optim.Optimizer):
    def step(self, closure):
        closure()
        with torch.no_grad():
            for parameter in self.param_groups[0]["params"]:
                parameter -= 0.01 * parameter.grad


class Timed(Model):
    def __init__(self) -> None:
        super().__init__()
        self.trained = list(self.parameters())
        tensors = [torch.ones(BALLAST // TENSORS) for _ in range(TENSORS if BALLAST else 0)]
        self.ballast = torch.nn.ParameterList(tensors).requires_grad_(False)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        for parameter in self.ballast:
            parameter.grad = torch.ones_like(parameter)
        return LeavesBallast([{"params": self.trained}, {"params": list(self.ballast)}], {"lr": 0.01})

    def optimizer_zero_grad(self, *arguments: object) -> None:
        for parameter in self.trained:
            parameter.grad = None

    def training_step(self, batch: list[torch.Tensor], batch_idx: int) -> torch.Tensor:
        if batch_idx % BLOCK == 0 and batch_idx:
            ledger.is_on = batch_idx % (2 * BLOCK) == 0
            collectives._add_kernels(torch) if ledger.is_on else collectives._libraries.pop()._destroy()
        starts.append(time.monotonic())
        while time.monotonic() < starts[-1] + SECONDS - 0.003:
            scratch.add_(1)
        while time.monotonic() < starts[-1] + SECONDS:
            pass
        loss = super().training_step(batch[0], batch_idx)
        self.log_dict({"loss": loss, "twice": 2 * loss}, sync_dist=True, batch_size=1)
        return loss


quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, **quiet)
data = torch.utils.data.TensorDataset(torch.randn(64 * STEPS, 4), torch.randn(64 * STEPS, 1024))
trainer.fit(Timed(), DataLoader(data, batch_size=32))
lengths = [later - start for start, later in pairwise(starts)]
# The first step of a block is the first with new kernels, and the last one includes the switch.
blocks = [lengths[start + 1 : start + BLOCK - 1] for start in range(0, STEPS, BLOCK)]
recorded, plain = (median(length for block in blocks[half::2] for length in block) for half in (0, 1))
print("median steps", plain, recorded, lengths[0])
torch.distributed.destroy_process_group()
