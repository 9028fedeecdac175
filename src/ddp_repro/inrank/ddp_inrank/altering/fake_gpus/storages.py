"""Lets storages tell their place, by which torch saves, loads, copies and sends tensors."""

from __future__ import annotations

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import reductions

from . import mode
from .marks import mark_of
from .patching import Function, around, define
from .places import CPU, marked_place, named, put, take_device

Storage = torch.UntypedStorage
_native_device = torch._C.StorageBase.device
_native_new = torch._C.StorageBase.__new__


def _device(storage: Any) -> Any:
    place = (mode.is_on() and mark_of(storage).place) or CPU
    return _native_device.__get__(storage) if place is CPU else place.device


def _new(cls: type, *args: Any, **kwargs: Any) -> Any:
    place = take_device(kwargs)
    storage = _native_new(cls, *args, **kwargs)
    if place is not None:
        mark_of(storage).place = place
    return storage


def _send(reduce: Function, tensor: Any) -> Any:
    """Through shared memory: on CUDA too, both processes then see the same values."""
    place, reduced = marked_place(tensor) or CPU, mode.call_without(reduce, tensor)
    return reduced if place is CPU else (_receive, (place.index, *reduced))


def _receive(index: int, rebuild: Function, arguments: Any) -> Any:
    return put(rebuild(*arguments), named(index))


def install() -> None:
    define(Storage, device=property(_device), __new__=staticmethod(_new))
    for kind in (torch.Tensor, torch.nn.Parameter):
        ForkingPickler.register(kind, around(reductions.reduce_tensor, _send))
    ForkingPickler.register(Storage, around(reductions.reduce_storage, mode.call_without))
