# /// script
# requires-python = ">=3.10,<3.11"
# dependencies = ["lightning==1.8.6", "torch==1.13.1", "numpy<2", "setuptools<80"]
#
# [tool.uv]
# exclude-newer = "2022-12-22T00:00:00Z"
#
# [tool.ddp-repro]
# title = "DDP crashes on a batch that holds a PackedSequence"
# url = "https://github.com/Lightning-AI/pytorch-lightning/issues/16397"
# fix = "https://github.com/pytorch/pytorch/pull/86614"
# workaround = "Wrap the batch in a dataclass, which Lightning moves and DDP leaves alone."
# stand-in = "torch's lazy device holds the batch, and the layers run on the CPU."
# needs = { lightning = ">=1.8", torch = ">=1.13" }
# gpus = 2
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2] }
# affects = { torch = "<2.0.0" }
# symptom.type = "ValueError"
# symptom.message = "^batch_sizes should always be on CPU"
# symptom.through = ["training_step", "_to_kwargs", "_recursive_to", "to_map", "_packed_sequence_init_args"]
# ///
"""A batch that holds a PackedSequence should reach `training_step` intact.

DDP takes it for an ordinary named tuple and moves each field to the GPU, even `batch_sizes`, which must
stay on the CPU. In `--batch`, a node is "packed", "tensor" or {"list|tuple|namedtuple|dict": [nodes]}.
"""

from __future__ import annotations

import argparse
import itertools
import json
from collections import namedtuple
from dataclasses import dataclass
from typing import Any, Iterator

import lightning.pytorch as pl
import torch
from torch.nn.utils.rnn import PackedSequence, pack_sequence
from torch.utils.data import DataLoader

REPORTED = {"list": [{"namedtuple": ["tensor", "tensor"]}, {"namedtuple": ["packed", "packed", "tensor"]}]}


@dataclass
class Wrapped:
    batch: Any


def build(node: Any, numbers: Iterator[int]) -> Any:
    """Make a batch whose leaves all differ, so that a swap shows."""
    if isinstance(node, str):
        rows = torch.arange(6.0).unsqueeze(1) / 10 + next(numbers)
        return {"tensor": rows, "packed": pack_sequence(rows.split([1, 3, 2]), enforce_sorted=False)}[node]
    ((kind, children),) = node.items()
    fields = {f"field{i}": build(child, numbers) for i, child in enumerate(children)}
    if kind == "namedtuple":
        return namedtuple("Record", fields)(**fields)
    return {"dict": fields, "list": list(fields.values()), "tuple": tuple(fields.values())}[kind]


class Model(pl.LightningModule):
    def __init__(self, layout: Any) -> None:
        super().__init__()
        self.layout = layout
        # With unit weights and no bias, the last state of this RNN is the sum of each sequence.
        self.rnn = torch.nn.RNN(1, 1, nonlinearity="relu", bias=False)
        for weight in self.rnn.parameters():
            torch.nn.init.ones_(weight)

    def check(self, got: Any, sent: Any) -> torch.Tensor:
        """Compare one node with what was sent, and sum the RNN's output over its leaves."""
        got_type, sent_type = type(got).__name__, type(sent).__name__
        assert got_type == sent_type, f"a {sent_type} arrived as a {got_type}"
        if isinstance(sent, (torch.Tensor, PackedSequence)):
            assert got.data.device == self.device, f"a {sent_type} arrived on {got.data.device}"
            assert torch.equal(got.data.cpu(), sent.data), f"a {sent_type} arrived with other values"
            sums, expected = self.rnn(got)[1], self.rnn(sent.to(self.device))[1]
            assert torch.allclose(sums, expected), f"the RNN gave {sums}, not {expected}"
            assert torch.allclose(sums.sum().cpu(), sent.data.sum(), rtol=1e-2), f"wrong sums: {sums}"
            return sums.sum()
        assert len(got) == len(sent), f"a {sent_type} of {len(sent)} items arrived with {len(got)}"
        keys = sent if isinstance(sent, dict) else range(len(sent))
        return sum(self.check(got[key], sent[key]) for key in keys)

    def training_step(self, batch: Any, batch_idx: int) -> torch.Tensor:
        got = batch.batch if isinstance(batch, Wrapped) else batch
        return self.check(got, build(self.layout, itertools.count()))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=json.loads, default=REPORTED, help="how the batch is nested, as JSON")
    parser.add_argument("--workaround", action="store_true", help="wrap the batch in a dataclass")
    parser.add_argument("--gpu", action="store_true", help="use two GPUs and nccl, not the stand-in")
    args = parser.parse_args()

    if args.gpu:
        strategy = "ddp"
    else:
        from _standin import StandInDDP

        strategy = StandInDDP()
    trainer = pl.Trainer(
        accelerator="cuda" if args.gpu else "cpu",
        devices=2,
        strategy=strategy,
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    batch = build(args.batch, itertools.count())
    loader = DataLoader(range(2), collate_fn=lambda _: Wrapped(batch) if args.workaround else batch)
    trainer.fit(Model(args.batch), loader)
    torch.distributed.destroy_process_group()
    assert trainer.global_step == 1, f"{trainer.global_step} steps ran, not 1"


if __name__ == "__main__":
    main()
