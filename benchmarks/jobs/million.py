"""A million collectives of changing shapes. It prints what it and its watcher hold along the way."""

import os
import sys
from pathlib import Path

import psutil
import torch
import torch.distributed as dist

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
values, me = torch.ones(500), psutil.Process()
for call in range(1, 10**6 + 1):
    dist.all_reduce(values[: call % 499])
    if call in (200_000, 600_000, 10**6):
        local, shared = (
            sum(file.stat().st_size for file in Path(folder).iterdir()) / 1000
            for folder in (os.environ["DDP_REPRO_RUN"], sys.argv[1])
        )
        rank, watcher = (process.memory_info().rss / 10**6 for process in (me, me.parent()))
        memory = f"rank {rank:.1f} MB, watcher {watcher:.1f} MB"
        print(f"{call:>9,} calls: {memory}, local files {local:.0f} KB, view {shared:.0f} KB")
