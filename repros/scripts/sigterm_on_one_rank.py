# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.2.5", "pytorch-lightning==2.2.5", "torch==2.2.2", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2024-05-23T00:00:00Z"
#
# [tool.ddp-repro]
# title = "SIGTERM that reaches one rank first deadlocks a collective in on_exception"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/20806"
# workaround = "Install your own SIGTERM handler in on_train_start, and agree on the stop after each batch."
# needs = { lightning = ">=2.0", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "<2.5.2" }
# symptom.waits.0 = ["on_exception", "all_gather"]
# symptom.waits.1 = ["optimizer_step", "backward"]
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = ">=2.5.2" }
# symptom.waits.0 = ["on_exception", "all_gather"]
# symptom.waits.1 = ["advance", "_broadcast_sigterm_tensor", "barrier"]
# ///
"""After SIGTERM, all ranks should reach `on_exception` at the same step, so that they can save their state.

The rank that has the signal leaves the loop while its peer begins the next step. Lightning 2.5.2 tells the
peer (pull request 20825), but the peer then enters a barrier that the first rank has already gone past.
"""

from __future__ import annotations

import argparse
import signal
from contextlib import suppress

import lightning.pytorch as pl
import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.utils.data import DataLoader


class GatherProgress(pl.Callback):
    steps: list[int] | None = None

    def on_exception(self, trainer: pl.Trainer, module: pl.LightningModule, error: BaseException) -> None:
        self.steps = module.all_gather(torch.tensor(trainer.global_step)).tolist()


class Model(pl.LightningModule):
    def __init__(self, workaround: bool) -> None:
        super().__init__()
        self.workaround = workaround
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.signals: list[int] = []

    def on_train_start(self) -> None:
        if self.workaround:
            signal.signal(signal.SIGTERM, lambda number, frame: self.signals.append(number))

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        return self.weight.sum()

    def on_train_batch_end(self, outputs: object, batch: torch.Tensor, batch_idx: int) -> None:
        if self.global_rank == 0 and batch_idx == 1:
            signal.raise_signal(signal.SIGTERM)
        if self.workaround and self.all_gather(torch.tensor(len(self.signals))).any():
            raise SIGTERMException

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=1.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="handle the signal and stop together")
    args = parser.parse_args()

    progress = GatherProgress()
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        callbacks=[progress],
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    with suppress(SIGTERMException):
        trainer.fit(Model(args.workaround), DataLoader(range(12)))
    assert progress.steps in ([2, 2], [3, 3]), f"signalled in step 2, the ranks stopped at {progress.steps}"


if __name__ == "__main__":
    main()
