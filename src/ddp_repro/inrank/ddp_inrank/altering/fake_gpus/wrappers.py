"""Keeps tensors that wrap others, such as DTensor, off the real CUDA."""

from __future__ import annotations

from typing import Any

from ...observing.imports import when_imported
from . import mode
from .patching import Function, around, define
from .places import Tensor, mark, take_device


def _make_wrapper(original: Function, cls: type, *args: Any, **kwargs: Any) -> Any:
    place = take_device(kwargs)
    wrapper = original(cls, *args, **kwargs)
    is_where_its_parts_are = hasattr(cls, "__tensor_flatten__")
    return wrapper if place is None or is_where_its_parts_are else mark(wrapper, place)


def _follow_the_mode(module: Any) -> None:
    """A DTensor does its work inside native calls. Its mesh must be on the CPU there, as its parts are."""
    stored = vars(module.DeviceMesh).get("device_type")

    def read(mesh: Any) -> str:
        kind: str = stored.fget(mesh) if stored else vars(mesh)["device_type"]
        return "cpu" if kind == "cuda" and not mode.is_on() else kind

    module.DeviceMesh.device_type = property(read, lambda mesh, kind: vars(mesh).update(device_type=kind))


def install() -> None:
    define(Tensor, _make_wrapper_subclass=staticmethod(around(Tensor._make_wrapper_subclass, _make_wrapper)))
    when_imported("torch.distributed.device_mesh", _follow_the_mode)
