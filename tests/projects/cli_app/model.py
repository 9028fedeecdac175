import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader


class Regression(pl.LightningModule):
    def __init__(self, rate: float = 0.1, broken_rank: int = -1):
        super().__init__()
        self.rate, self.broken_rank = rate, broken_rank
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, index):
        if self.global_rank == self.broken_rank:
            raise ValueError("a bad batch")
        return self.layer(batch).square().mean()

    def train_dataloader(self):
        return DataLoader(torch.ones(8, 1))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.rate)
