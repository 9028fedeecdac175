import pytest

TRAINING = """\
import random
import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import (
    DataLoader, Dataset, DistributedSampler, IterableDataset, RandomSampler, Sampler, Subset,
    SubsetRandomSampler, TensorDataset, WeightedRandomSampler, default_collate, get_worker_info, random_split,
)

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
data = torch.randn(64, 4)
net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
torch.manual_seed(1 + rank)
FORK = {"num_workers": 2, "multiprocessing_context": "fork"}

def sharded(dataset=data, batch_size=8, **options):
    return DataLoader(dataset, batch_size, sampler=DistributedSampler(dataset), **options)

def nothing(*arguments):
    pass

def train(loader=None, model=None, optimizer=None, epochs=2, before=nothing, after=nothing, reshuffle=True):
    loader = sharded() if loader is None else loader
    model = DDP(net) if model is None else model
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.1)
    step = 0
    for epoch in range(epochs):
        if reshuffle:
            getattr(loader.sampler, "set_epoch", nothing)(epoch)
        for batch in loader:
            optimizer.zero_grad()
            model(batch.float()).pow(2).mean().backward()
            before(step)
            optimizer.step()
            after(step)
            step += 1

class Noisy(Dataset):
    def __init__(self, noise):
        self.data, self.noise, self.rng = data, noise, np.random.default_rng(0)
    def __len__(self):
        return len(data)
    def __getitem__(self, index):
        return data[index] + self.noise(self, index)

class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows
    def __iter__(self):
        worker = get_worker_info()
        return iter(self.rows(*((worker.id, worker.num_workers) if worker else (0, 1))))

"""


@pytest.fixture
def train(ddp, script, tmp_path):
    """Runs a script that has a group, `data`, a `net`, and `train()` for the usual loop."""

    def run(body, ranks=2, **options):
        job = script(body, preamble=TRAINING)
        job.write_text(job.read_text() + "\ndist.barrier()\n")
        return ddp.run(job, ranks=ranks, cwd=tmp_path, **{"strict": False, **options})

    return run
