# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.2.5", "pytorch-lightning==2.2.5", "torch==2.2.2", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2024-05-23T00:00:00Z"
#
# [tool.ddp-repro]
# title = "A job stopped by SIGTERM exits with code 0"
# url = "https://github.com/Lightning-AI/pytorch-lightning/pull/21623"
# workaround = "Catch SIGTERMException around fit, and exit with code 143."
# needs = { lightning = ">=2.0", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "" }
# symptom.type = "AssertionError"
# symptom.message = "^SIGTERM stopped training after 2 of 4 steps, but the exit code is 0$"
# symptom.through = ["check_exit"]
# ///
"""A job that SIGTERM cuts short should exit with a code other than 0, or its scheduler takes it as done.

Lightning raises SIGTERMException, a SystemExit without a code, and Python turns that into 0.
"""

import argparse
import signal
import sys

import lightning.pytorch as pl
import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.utils.data import DataLoader


class Model(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        return self.weight.sum()

    def on_train_batch_end(self, outputs: object, batch: torch.Tensor, batch_idx: int) -> None:
        if batch_idx == 1:
            signal.raise_signal(signal.SIGTERM)  # On every rank, as a scheduler sends it.

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=1.0)


def train(trainer: pl.Trainer, workaround: bool) -> None:
    try:
        trainer.fit(Model(), DataLoader(range(8)))
    except SIGTERMException:
        if workaround:
            sys.exit(128 + signal.SIGTERM)
        raise


def check_exit(code: object, steps: int) -> None:
    assert 2 <= steps < 4, f"SIGTERM came in step 2 of 4, but {steps} ran"
    assert code != 0, f"SIGTERM stopped training after {steps} of 4 steps, but the exit code is {code}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="set the exit code yourself")
    args = parser.parse_args()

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
    code = None
    try:
        train(trainer, args.workaround)
    except SystemExit as request:
        code = request.code
    check_exit(0 if code is None else code, trainer.global_step)


if __name__ == "__main__":
    main()
