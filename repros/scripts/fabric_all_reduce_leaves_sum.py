# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["lightning==2.0.6", "pytorch-lightning==2.0.6", "torch==2.1.0", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2023-10-05T00:00:00Z"
#
# [tool.ddp-repro]
# title = "Fabric.all_reduce() returns the mean but leaves the sum in its input"
# url = "https://github.com/Lightning-AI/pytorch-lightning/pull/18235"
# fix = "https://github.com/Lightning-AI/pytorch-lightning/pull/18235"
# workaround = "Use only the returned tensor."
# needs = { lightning = ">=2.0", torch = ">=1.13" }
# gpus = 2
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { lightning = "<2.0.7" }
# symptom.type = "AssertionError"
# symptom.message = '^the tensor holds 3\.0 after all_reduce'
# symptom.through = ["check_mean"]
# ///
"""`fabric.all_reduce(tensor, reduce_op="mean")` works in place, so it should leave the mean in the tensor.

Fabric sums in place and then divides into a new tensor. The input ends up as neither the rank's own value
nor the mean.
"""

import argparse

import torch
from lightning.fabric import Fabric


def check_mean(returned: float, held: float) -> None:
    assert returned == 1.5, f"all_reduce returned {returned} as the mean of 1 and 2"
    assert held == 1.5, f"the tensor holds {held} after all_reduce, which returned the mean {returned}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="go on with the returned tensor")
    parser.add_argument("--gpu", action="store_true", help="use two GPUs and nccl")
    args = parser.parse_args()

    fabric = Fabric(accelerator="cuda" if args.gpu else "cpu", devices=2, strategy="ddp")
    fabric.launch()
    loss = torch.tensor(fabric.global_rank + 1.0, device=fabric.device)
    mean = fabric.all_reduce(loss, reduce_op="mean")
    if args.workaround:
        loss = mean
    check_mean(mean.item(), loss.item())


if __name__ == "__main__":
    main()
