# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.0.9.post0", "pytorch-lightning==2.0.9.post0", "torch==2.1.0", "numpy<2"]
#
# [tool.uv]
# exclude-newer = "2023-10-05T00:00:00Z"
#
# [tool.ddp-repro]
# title = "With ddp_spawn or ddp_fork, a second fit() starts again from epoch 0"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/18775"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/18776"
# workaround = "Make a new Trainer, and pass the last checkpoint to fit() as ckpt_path."
# needs = { lightning = ">=1.8.6", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# affects = { lightning = "<2.1.0" }
# symptom.type = "AssertionError"
# symptom.message = '^the model was trained for 3 epochs, with max_epochs=2$'
# symptom.through = ["check_epochs"]
# ///
"""After `max_epochs` is raised, a second `trainer.fit()` should go on where the first ended, or be refused.

The child processes hand back the weights, but not the loop's progress or the optimizer's state. The second
fit therefore counts from epoch 0 again. Upstream's fix is to raise an error.
"""

import argparse

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader

REFUSAL = "Calling `trainer.fit()` twice on the same Trainer instance using a spawn-based strategy"


class Model(pl.LightningModule):
    """Each step adds 1 to the weight, and an epoch has one step."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        return -self.weight.sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=1.0)


def make_trainer(max_epochs: int) -> pl.Trainer:
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return pl.Trainer(accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=max_epochs, **quiet)


def check_epochs(trained: float, max_epochs: int) -> None:
    assert trained == max_epochs, f"the model was trained for {trained:g} epochs, with {max_epochs=}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="resume from a checkpoint in a new Trainer")
    args = parser.parse_args()

    model, loader, trainer = Model(), DataLoader(range(2)), make_trainer(max_epochs=1)
    trainer.fit(model, loader)
    check_epochs(model.weight.item(), max_epochs=1)
    if args.workaround:
        make_trainer(max_epochs=2).fit(model, loader, ckpt_path=trainer.checkpoint_callback.best_model_path)
    else:
        trainer.fit_loop.max_epochs = 2
        try:
            trainer.fit(model, loader)
        except NotImplementedError as error:
            if str(error).startswith(REFUSAL):
                return
            raise
    check_epochs(model.weight.item(), max_epochs=2)


if __name__ == "__main__":
    main()
