"""Where each tensor is. The mark is on its storage, so that views, parameters and `.data` follow."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Iterable

import torch

from . import driver
from .marks import by_address, mark_of

Tensor = torch.Tensor
_PLAIN = (Tensor, torch.nn.Parameter)
_own_storage = getattr(Tensor, "untyped_storage", None) or Tensor._storage
_without_subclasses = getattr(torch._C, "DisableTorchFunctionSubclass", torch._C.DisableTorchFunction)
_current_backward_pass = getattr(torch._C, "_current_graph_task_id", int)


class Place:
    """There is one object for each place, so they compare by identity."""

    __slots__ = ("device", "index", "is_guess")

    def __init__(self, index: int | None, is_guess: bool = False) -> None:
        self.index, self.is_guess = index, is_guess
        self.device = torch.device("cpu") if index is None else torch.device("cuda", index)

    def __str__(self) -> str:
        return str(self.device)


CPU = Place(None)
gpu = lru_cache(maxsize=None)(Place)
guessed_for_gradients = CPU
"""Gradients are made natively, with no mark. A guess answers questions, but never causes an error."""


def named(device: Any) -> Place | None:
    """None for a device that is neither the CPU nor a GPU, such as `meta`."""
    device = as_device(device)
    if device.type == "cuda":
        return gpu(driver.resolve(device.index))
    return CPU if device.type == "cpu" else None


def take_device(kwargs: dict[str, Any]) -> Place | None:
    """The place that the keyword `device` names, if any. The keyword then becomes the CPU."""
    place = None if kwargs.get("device") is None else named(kwargs["device"])
    if place is not None:
        kwargs["device"] = "cpu"
    return place


def first_gpu(places: Iterable[Place]) -> Place:
    """The CPU if there is none."""
    gpus = [place for place in places if place is not CPU]
    return gpus[0] if gpus else CPU


def as_device(device: Any) -> Any:
    is_number = not isinstance(device, (str, torch.device)) and hasattr(device, "__index__")
    return torch.device("cuda", device) if is_number else torch.device(device)


def storage_of(tensor: Any) -> Any:
    """None if the tensor has none, not even in its parts."""
    if type(tensor) in _PLAIN:
        try:
            return _own_storage(tensor)
        except RuntimeError:
            return _storage_of_part(tensor)
    with _without_subclasses():
        if hasattr(tensor, "__tensor_flatten__"):  # such as a DTensor
            return storage_of(getattr(tensor, tensor.__tensor_flatten__()[0][0]))
        try:
            return _own_storage(tensor)
        except RuntimeError:
            return _storage_of_part(tensor)


def _storage_of_part(tensor: Any) -> Any:
    functorch = getattr(torch._C, "_functorch", None)
    if functorch and functorch.is_functorch_wrapped_tensor(tensor):
        return storage_of(functorch.get_unwrapped(tensor))
    if "sparse" not in str(tensor.layout):
        return None
    with torch.no_grad():
        return storage_of(tensor._values() if tensor.is_sparse else tensor.values())


def marked_place(tensor: Any) -> Place | None:
    storage = storage_of(tensor)
    return None if storage is None else mark_of(storage).place


def place_of(tensor: Any) -> Place:
    if type(tensor) in _PLAIN:  # the usual case, without further calls: this runs for every operand
        try:
            known: Place | None = by_address[_own_storage(tensor)._cdata].place
        except (KeyError, RuntimeError):
            known = None
        if known is not None:
            return known
    storage = storage_of(tensor)
    if storage is None:
        return guessed_for_gradients
    own = mark_of(storage)
    if own.place is None:  # made natively: from NumPy, say
        own.place = CPU if _current_backward_pass() == -1 else guessed_for_gradients
    return own.place  # type: ignore[no-any-return]


def mark(value: Any, place: Place) -> Any:
    """Marks the tensors in it, but for those whose place is known: a view is where its base is."""
    if isinstance(value, Tensor):
        if (storage := storage_of(value)) is not None:
            own = mark_of(storage)
            if own.place is None or own.place.is_guess:
                own.place = place
    elif isinstance(value, (tuple, list)):
        for each in value:
            mark(each, place)
    elif isinstance(value, dict):
        mark(list(value.values()), place)
    return value


def put(tensor: Any, place: Place | None) -> Any:
    """Whatever its mark said before."""
    mark_of(storage_of(tensor)).place = place
    return tensor


def tensors_in(values: Iterable[Any]) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (tuple, list)):
            found += tensors_in(value)
    return found


def type_name(tensor: Any) -> str:
    """Such as torch.cuda.FloatTensor."""
    name: str = tensor.type()
    return name if place_of(tensor) is CPU else name.replace("torch.", "torch.cuda.", 1)
