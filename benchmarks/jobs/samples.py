"""Two ranks train on 10 million samples. Rank 0 prints its memory and the size of its audit on the way."""

import os
from pathlib import Path

import psutil
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

SAMPLES, BATCH = 10_000_000, 500


class Numbers:
    def __len__(self) -> int:
        return SAMPLES

    def __getitems__(self, indices: list[int]) -> torch.Tensor:
        return torch.tensor(indices).unsqueeze(1) / SAMPLES


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
sampler = DistributedSampler(
    Numbers(), seed=dist.get_rank()
)  # a fault, whose size is known: a quarter repeats
audit = Path(os.environ["DDP_REPRO_RUN"], f"{os.getpid()}.audit")
for step, batch in enumerate(DataLoader(Numbers(), BATCH, sampler=sampler, collate_fn=torch.as_tensor), 1):
    optimizer.zero_grad()
    model(batch).pow(2).mean().backward()
    optimizer.step()
    if step in (1_000, 5_000, 9_999) and dist.get_rank() == 0:
        memory, size = psutil.Process().memory_info().rss >> 20, audit.stat().st_size >> 10
        print(f"after {2 * step * BATCH:,} samples: {memory} MB, and an audit of {size} KB")
dist.destroy_process_group()
