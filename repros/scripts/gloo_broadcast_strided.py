# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["torch==2.9.1", "numpy"]
#
# [tool.uv]
# exclude-newer = "2025-11-13T00:00:00Z"
#
# [tool.ddp-repro]
# title = "broadcast() on gloo overwrites the wrong elements around a non-contiguous tensor"
# url = "https://github.com/pytorch/pytorch/issues/192920"
# workaround = "Broadcast a contiguous copy, and copy the result back."
# needs = { torch = ">=1.13" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { torch = "" }
# symptom.type = "AssertionError"
# symptom.message = '^the matrix of rank 1 became \[\[1, 2\], \[7, 8\]\], not'
# symptom.through = ["check_matrix"]
# ///
"""Broadcasting a column of a matrix should change that column and nothing else.

The gloo backend ignores strides and copies adjacent elements of the storage. The receiver's column stays
partly stale, and an element outside it is overwritten.
Start it with `torchrun --nproc_per_node 2`.
"""

import argparse

import torch
import torch.distributed as dist

BEFORE = [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]
AFTER = [[[1, 2], [3, 4]], [[1, 6], [3, 8]]]


def check_matrix(matrix: torch.Tensor, rank: int) -> None:
    got = matrix.tolist()
    assert got == AFTER[rank], f"the matrix of rank {rank} became {got}, not {AFTER[rank]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workaround", action="store_true", help="broadcast a contiguous copy")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    matrix = torch.tensor(BEFORE[rank])
    if args.workaround:
        column = matrix[:, 0].contiguous()
        dist.broadcast(column, src=0)
        matrix[:, 0] = column
    else:
        dist.broadcast(matrix[:, 0], src=0)
    dist.barrier()
    check_matrix(matrix, rank)


if __name__ == "__main__":
    main()
