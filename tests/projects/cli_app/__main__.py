from lightning.pytorch.cli import LightningCLI

from .model import Regression

LightningCLI(Regression, trainer_defaults={"accelerator": "cpu", "strategy": "ddp", "max_epochs": 1})
