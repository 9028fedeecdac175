# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.2.5", "pytorch-lightning==2.2.5", "torch==2.2.2", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2024-05-23T00:00:00Z"
#
# [tool.ddp-repro]
# title = "A long prepare_data() times out the other ranks"
# url = "https://github.com/mehta-lab/VisCy/issues/72"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/19448"
# workaround = "Give DDPStrategy a timeout longer than prepare_data() takes."
# needs = { lightning = ">=1.8", torch = ">=1.13" }
# gpus = 2
#
# # Rank 0 prepares the data before it opens the store, so rank 1 cannot connect. The type varies with torch.
# [[tool.ddp-repro.case]]
# affects = { lightning = "<2.2" }
# symptom.message = "client socket has timed out after"
# symptom.through = ["setup_distributed", "init_process_group", "_create_c10d_store"]
#
# # The ranks meet first, and rank 1 gives up in the next barrier (on nccl, while fetching its id).
# [[tool.ddp-repro.case]]
# affects = { lightning = ">=2.2,<2.3" }
# symptom.type = "RuntimeError"
# symptom.message = 'Timed out waiting \d+ms|ncclUniqueId.*(Socket Timeout|wait timeout)'
# symptom.through = ["_call_setup_hook", "barrier"]
# ///
"""The other ranks should wait for rank 0's `prepare_data()`, however long it takes.

They give up after the process group's timeout: 30 minutes by default, a few seconds here.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader

SAMPLES = list(range(8))


class Model(pl.LightningModule):
    def __init__(self, cache: Path, seconds: float) -> None:
        super().__init__()
        self.cache, self.seconds = cache, seconds
        self.layer = torch.nn.Linear(1, 1)
        self.seen: list[int] = []

    def prepare_data(self) -> None:
        time.sleep(self.seconds)
        torch.save(SAMPLES, self.cache)

    def train_dataloader(self) -> DataLoader:
        return DataLoader(torch.load(self.cache), batch_size=2)

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        self.seen += batch.tolist()
        return self.layer(batch.float().unsqueeze(1)).mean()

    def on_train_end(self) -> None:
        seen = sorted(self.all_gather(torch.tensor(self.seen)).flatten().tolist())
        assert seen == SAMPLES, f"rank 0 prepared {SAMPLES}, but the ranks trained on {seen}"

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="raise the timeout")
    parser.add_argument("--gpu", action="store_true", help="use two GPUs and nccl")
    args = parser.parse_args()

    # Forked ranks start together, so a short timeout is not spent on a peer's imports. CUDA starts slowly.
    seconds = 20 if args.gpu else 3
    timeout = timedelta(seconds=10 * seconds if args.workaround else seconds)
    strategy = getattr(pl.strategies, "DDPSpawnStrategy", pl.strategies.DDPStrategy)  # Merged in 2.0.
    with tempfile.TemporaryDirectory() as folder:
        trainer = pl.Trainer(
            accelerator="cuda" if args.gpu else "cpu",
            devices=2,
            strategy=strategy(start_method="fork", timeout=timeout),
            max_epochs=1,
            default_root_dir=folder,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        # Newer torch tries to connect twice, with a pause between, before it gives up.
        trainer.fit(Model(Path(folder, "samples.pt"), seconds=4 * seconds))


if __name__ == "__main__":
    main()
