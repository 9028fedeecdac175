"""A second device for machines without a GPU: torch's `lazy` device.

Some bugs only need the CPU and the training device to be different places. `lazy` ships with every
torch build, holds real values and is a device of its own, so torch and Lightning run the same device
checks as on CUDA. Nothing here raises an error: it only supplies what CUDA has and `lazy` lacks.
"""

from __future__ import annotations

import os
from typing import Any

import torch
import torch._lazy.ts_backend
import torch.distributed as dist
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities import move_data_to_device
from torch.nn.parallel import DistributedDataParallel

DEVICE = torch.device("lazy", 0)
# Like nccl, this backend is registered for one device only, so torch refuses CPU tensors (torch 2.1+).
DEVICE_ONLY_BACKEND = "lazy:gloo"


class StandInDDP(DDPStrategy):
    """DDP whose batches, logged values and `LightningModule.device` are on the lazy device."""

    root_device = DEVICE

    def setup_environment(self) -> None:
        # Replaces Lightning's own setup, which hands the device to code that accepts only a CPU or a GPU.
        torch._lazy.ts_backend.init()
        self.set_world_ranks()
        os.environ["MASTER_ADDR"] = self.cluster_environment.main_address
        os.environ["MASTER_PORT"] = str(self.cluster_environment.main_port)
        backend = self.process_group_backend or "gloo"
        dist.init_process_group(backend, rank=self.global_rank, world_size=self.world_size)
        self.host_group = dist.new_group(backend="gloo")
        _carry_collectives_over(self.host_group)
        if torch.__version__ < "2.1":
            _send_bare_indices_to_device()

    def model_to_device(self) -> None:
        # The module keeps the device it was moved to, while its layers return to the CPU and fetch their
        # inputs from there: `lazy` cannot run all layers, nor DDP's gradient buckets.
        self.model.to(DEVICE)
        for layer in self.model.children():
            layer.cpu().register_forward_pre_hook(lambda _, inputs: move_data_to_device(inputs, "cpu"))

    def _setup_model(self, model: torch.nn.Module) -> DistributedDataParallel:
        ddp = DistributedDataParallel(model, process_group=self.host_group)
        # As on a GPU, DDP now moves each batch itself. Its constructor refuses this for CPU weights.
        ddp.device_type, ddp.device_ids = DEVICE.type, [DEVICE.index]
        ddp.use_side_stream_for_tensor_copies = False
        return ddp

    def broadcast(self, obj: Any, src: int = 0) -> Any:
        objects = [obj]
        if dist.is_initialized():
            dist.broadcast_object_list(objects, src, self.host_group)
        return objects[0]

    def all_gather(self, tensor: torch.Tensor, group: Any = None, sync_grads: bool = False) -> torch.Tensor:
        return super().all_gather(tensor.cpu(), self.host_group, sync_grads).to(DEVICE)


def _carry_collectives_over(host_group: dist.ProcessGroup) -> None:
    """Gloo cannot read lazy memory, so copy lazy tensors out and back. Others reach torch untouched."""
    all_reduce, barrier = dist.all_reduce, dist.barrier

    def route(tensor: torch.Tensor, op: Any = dist.ReduceOp.SUM, *args: Any, **kwargs: Any) -> Any:
        if tensor.device != DEVICE:
            return all_reduce(tensor, op, *args, **kwargs)
        average = op == dist.ReduceOp.AVG  # Lightning asks nccl for it, and gloo has none.
        copy = tensor.cpu()
        all_reduce(copy, dist.ReduceOp.SUM if average else op, host_group)
        tensor.copy_((copy / host_group.size()).to(copy.dtype) if average else copy)
        return None

    dist.all_reduce = route
    dist.barrier = lambda *_, **__: barrier(host_group)


def _send_bare_indices_to_device() -> None:
    """Before torch 2.1, DDP moves a batch with `tensor.to(0)`, and a bare index always means CUDA."""
    to = torch.Tensor.to

    def to_device(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        if args and type(args[0]) is int:
            args = (DEVICE, *args[1:])
        return to(tensor, *args, **kwargs)

    torch.Tensor.to = to_device
