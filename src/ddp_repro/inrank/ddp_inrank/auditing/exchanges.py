"""Records what the ranks exchange besides DDP's traffic and metrics. It may be why their weights differ."""

from __future__ import annotations

from types import FrameType
from typing import Any, Sequence

from ..observing import sites
from . import content, ledger

_OF_DDP = ("torch.nn.parallel.distributed", "torch.nn.modules._functions")
_FOR_OBJECTS = ("all_gather_object", "gather_object", "broadcast_object_list", "scatter_object_list")
_JOIN = "torch.distributed.algorithms.join"

_unwritten: set[tuple[str, int]] = set()
_addresses: set[int] = set()
"""Those of the parameters. Until an optimizer steps there are none, and nothing is written."""


def install() -> None:
    sites.listeners.append(_note_site)


def start_in_fork() -> None:
    _unwritten.clear()
    _addresses.clear()


def watch(parameters: Sequence[Any]) -> None:
    _addresses.update([0, *(each.data_ptr() for each in parameters if content.is_readable(each))])
    while _unwritten:
        op, size = _unwritten.pop()
        ledger.write("exchange", name=op, size=size)


def _note_site(op: str, tensors: Sequence[Any], frames: Sequence[FrameType]) -> None:
    if not (ledger.is_on and tensors and frames):
        return
    names = [frame.f_globals.get("__name__", "") for frame in frames]
    if _JOIN in names:
        op = "join"
    elif _is_routine(names, frames):
        return
    with ledger.recording():
        size = sum(each.numel() for each in tensors)
        if not _addresses:
            _unwritten.add((op, size))
        else:
            is_parameter = size and content.is_readable(tensors[0]) and tensors[0].data_ptr() in _addresses
            ledger.write(
                "exchange", name=op, size=size, step=ledger.steps_made(), of_weights=bool(is_parameter)
            )


def _is_routine(names: Sequence[str], frames: Sequence[FrameType]) -> bool:
    caller = next((name for name in names if not name.startswith("torch.distributed")), "")
    # DDP reduces from native code, so only the call that began the backward pass shows.
    is_reducer = names[0].startswith("torch.autograd")
    is_for_objects = any(frame.f_code.co_name in _FOR_OBJECTS for frame in frames[:4])
    return is_reducer or is_for_objects or caller.startswith(("torchmetrics.", *_OF_DDP))
