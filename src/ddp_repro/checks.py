"""Checks for the two commonest silent faults. Call them on every rank: they are collectives."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import torch
import torch.distributed as dist

from .history.counting import Coverage, differing

_NAMED = 8


def assert_same_weights(module: Any, *, buffers: bool = False) -> None:
    """Fail on every rank unless all hold the same parameters, bit for bit.

    Buffers are left out by default, since batch norm's statistics differ between ranks in a healthy job.
    """
    __tracebackhide__ = True
    if not dist.is_initialized() or dist.get_world_size() < 2:
        raise AssertionError("there is no other rank to compare with: call this inside the process group")
    tensors = [*module.named_parameters(), *(module.named_buffers() if buffers else ())]
    first, *others = _from_every_rank({name: _fingerprint(tensor) for name, tensor in tensors})
    for rank, other in enumerate(others, 1):
        if names := differing(first, other):
            raise AssertionError(f"weights differ between rank 0 and rank {rank}: {_some(names)}")
    if not first:
        raise AssertionError("the module has no weights to compare")


def assert_each_sample_once(seen: Iterable[Any], expected: int | Iterable[Hashable]) -> None:
    """Fail on every rank unless the ranks together saw each expected sample exactly once.

    `seen` holds this rank's sample ids, alone or in tensors; a number `expected` stands for its range.
    """
    __tracebackhide__ = True
    wanted = Counter(range(expected) if isinstance(expected, int) else _ids(expected))
    faults = Coverage(_from_every_rank(_ids(seen))).faults(wanted)
    if found := [
        f"{len(samples)} {fault} ({_some(samples)})" for fault, samples in faults.items() if samples
    ]:
        raise AssertionError(f"of {sum(wanted.values())} samples, {'; '.join(found)}")


def _ids(samples: Iterable[Any]) -> list[Hashable]:
    # Tensors hash by identity, so equal ids would count as different.
    return [each for s in samples for each in (s.flatten().tolist() if isinstance(s, torch.Tensor) else [s])]


def _fingerprint(tensor: Any) -> tuple[str, tuple[int, ...], str]:
    raw = tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    return str(tensor.dtype), tuple(tensor.shape), hashlib.sha256(raw).hexdigest()


def _from_every_rank(value: Any) -> list[Any]:
    if not dist.is_initialized():
        return [value]
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def _some(items: list[Any]) -> str:
    return ", ".join(map(str, items[:_NAMED])) + (", ..." if len(items) > _NAMED else "")
