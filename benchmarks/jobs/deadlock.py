"""Blocks in the way that its argument names. Each rank prints the time just before it does."""

import os
import sys
import time

import torch
import torch.distributed as dist

kind = sys.argv[1]
rank = int(os.environ["RANK"])
if kind == "rendezvous":
    os.environ["WORLD_SIZE"] = "3"
else:
    dist.init_process_group("gloo")
time.sleep(0.5 * rank)
print("blocking at", time.monotonic(), flush=True)
if kind == "rendezvous":
    dist.init_process_group("gloo")
elif kind == "point-to-point":
    dist.recv(torch.ones(1), src=1 - rank)
elif rank == 1:
    dist.barrier()
elif kind == "collectives":
    dist.all_reduce(torch.ones(1))
else:
    dist.new_group([0, 1])
