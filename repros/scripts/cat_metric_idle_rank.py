# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["torchmetrics==1.2.0", "torch==2.1.0", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2023-10-05T00:00:00Z"
#
# [tool.ddp-repro]
# title = "A metric with a list state hangs in compute() when one rank had no data"
# url = "https://github.com/Lightning-AI/torchmetrics/issues/2463"
# fix = "https://github.com/Lightning-AI/torchmetrics/pull/2468"
# workaround = "Give the metric's list state an empty tensor on ranks without data."
# needs = { torchmetrics = ">=0.11", torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { torchmetrics = "<1.4.0" }
# symptom.waits.0 = ["sync", "_sync_dist", "gather_all_tensors", "barrier"]
# symptom.waits.1 = ["all_reduce"]
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { torch = "<2.1.0" }
# symptom.waits.0 = ["sync", "_sync_dist", "gather_all_tensors", "barrier"]
# symptom.waits.1 = ["all_reduce"]
# ///
"""`compute()` should give every rank the result, even a rank that never updated the metric.

A metric gathers each tensor that it finds in its state. A rank with an empty list finds none and goes on to
its next collective, while the other waits in the gather. The fix applies only on torch 2.1 and later.
Start it with `torchrun --nproc_per_node 2`.
"""

import argparse

import torch
import torch.distributed as dist
from torchmetrics import Metric


class Scores(Metric):
    full_state_update = False

    def __init__(self) -> None:
        super().__init__()
        self.add_state("scores", default=[], dist_reduce_fx="cat")

    def update(self, scores: torch.Tensor) -> None:
        self.scores.append(scores)

    def compute(self) -> torch.Tensor:
        return torch.as_tensor(self.scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="update the idle rank with an empty tensor")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    metric = Scores()
    if dist.get_rank() == 0:
        metric.update(torch.tensor([1.0, 2.0]))
    elif args.workaround:
        metric.update(torch.empty(0))
    scores = metric.compute().tolist()

    gradient = torch.ones(1)
    dist.all_reduce(gradient)  # Training goes on.
    assert scores == [1.0, 2.0], f"the metric holds {scores}, not the scores of rank 0"


if __name__ == "__main__":
    main()
