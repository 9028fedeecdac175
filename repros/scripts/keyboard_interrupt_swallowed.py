# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.2.5", "pytorch-lightning==2.2.5", "torch==2.2.2", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2024-05-23T00:00:00Z"
#
# [tool.ddp-repro]
# title = "After Ctrl-C, fit returns and the script goes on as if training had finished"
# url = "https://github.com/Lightning-AI/pytorch-lightning/pull/19976"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/19976"
# workaround = "Exit after fit if trainer.interrupted is set."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "<2.4.0" }
# symptom.type = "AssertionError"
# symptom.message = "^the script went on after Ctrl-C, with 2 of 4 steps trained$"
# symptom.through = ["check_stopped"]
# ///
"""Ctrl-C during `fit` should end the script with a failure.

Lightning catches the KeyboardInterrupt and returns, so whatever follows `fit` gets a half-trained model.
"""

import argparse
import signal
import sys

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader


class Model(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        if batch_idx == 2:
            signal.raise_signal(signal.SIGINT)  # On every rank, as a terminal sends it.
        return self.weight.sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=1.0)


def check_stopped(failed: bool, steps: int) -> None:
    assert steps == 2, f"Ctrl-C came after 2 steps, but {steps} ran"
    assert failed, f"the script went on after Ctrl-C, with {steps} of 4 steps trained"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="check trainer.interrupted after fit")
    args = parser.parse_args()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with SIGINT ignored.
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    failed = False
    try:
        trainer.fit(Model(), DataLoader(range(8)))
        if args.workaround and trainer.interrupted:
            sys.exit(1)
    except SystemExit as request:
        if not request.code:
            raise AssertionError("Ctrl-C ended the script with exit code 0") from request
        failed = True
    check_stopped(failed, trainer.global_step)


if __name__ == "__main__":
    main()
