# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["torch==2.2.2", "numpy<2"]
#
# [tool.uv]
# exclude-newer = "2024-05-23T00:00:00Z"
#
# [tool.ddp-repro]
# title = "DDP on gloo rejects a model with complex parameters"
# url = "https://github.com/pytorch/pytorch/issues/156632"
# fix = "https://github.com/pytorch/pytorch/pull/156633"
# workaround = "Store each parameter as real pairs, and call torch.view_as_complex on it in forward."
# needs = { torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { torch = "<2.9.0" }
# symptom.type = "RuntimeError"
# symptom.message = "^Invalid scalar type"
# symptom.through = ["__init__", "_sync_module_states", "_sync_params_and_buffers"]
# ///
"""The gradient of a complex parameter should be the mean over ranks, in both of its parts.

The gloo backend has no complex element type, so DDP fails as it broadcasts the initial weights.
Start it with `torchrun --nproc_per_node 2`.
"""

import argparse

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

BATCHES = torch.tensor([[1 + 2j, 5 + 6j], [3 + 4j, 7 + 8j]])


def as_complex(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.is_complex() else torch.view_as_complex(tensor)


class Model(torch.nn.Module):
    def __init__(self, real_pairs: bool) -> None:
        super().__init__()
        weight = torch.ones(2, dtype=torch.cfloat)
        self.weight = torch.nn.Parameter(torch.view_as_real(weight) if real_pairs else weight)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """A real loss whose local gradient equals the batch."""
        return (as_complex(self.weight) * batch.conj()).real.sum()


def check_gradient(model: Model) -> None:
    gradient, mean = as_complex(model.weight.grad).tolist(), BATCHES.mean(0).tolist()
    assert gradient == mean, f"the gradient is {gradient}, not the mean {mean}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="store the weight as real pairs")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    model = DistributedDataParallel(Model(real_pairs=args.workaround))
    model(BATCHES[dist.get_rank()]).backward()
    check_gradient(model.module)


if __name__ == "__main__":
    main()
