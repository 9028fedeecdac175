"""A fixed amount of DDP training, whose time it prints."""

import sys
import time

import torch
import torch.distributed as dist

torch.set_num_threads(1)
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
batch = torch.ones(4096, 256)
start = time.monotonic()
for _ in range(int(sys.argv[1])):
    model(batch).sum().backward()
print("trained for", time.monotonic() - start)
dist.destroy_process_group()
