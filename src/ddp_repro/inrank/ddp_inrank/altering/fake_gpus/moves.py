"""Calls that are told a device: moves and factories."""

from __future__ import annotations

from typing import Any

import torch

from . import arithmetic, driver, memory
from .legacy_types import GpuTensorType
from .marks import mark_of
from .patching import Function
from .places import CPU, Place, Tensor, mark, named, place_of, put, storage_of, take_device, type_name
from .questions import parse_to

_FROM_NOTHING = (
    "arange", "bartlett_window", "blackman_window", "empty", "empty_permuted", "empty_strided", "eye",
    "fft_fftfreq", "fft_rfftfreq", "full", "hamming_window", "hann_window", "kaiser_window", "linspace",
    "logspace", "ones", "rand", "randint", "randn", "randperm", "range", "scalar_tensor", "tril_indices",
    "triu_indices", "zeros",
)  # fmt: skip
_AFTER_A_MODEL = (
    "empty_like", "full_like", "new", "new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor",
    "new_zeros", "ones_like", "rand_like", "randint_like", "randn_like", "tensor", "zeros_like",
)  # fmt: skip


def _moved(tensor: Any, target: Place | None, copy: bool = False, **changes: Any) -> Any:
    """`target` is None for a device that torch can deal with by itself."""
    source = place_of(tensor)
    crosses = target is not None and target.index != source.index
    if crosses and driver.is_bad_fork:
        driver.fail("initialization error")
    result = Tensor.to(tensor, copy=copy or crosses, **changes)
    if target is None:
        return result
    mark(result, target)
    if crosses:
        memory.count(result, target)
        if result.grad_fn:
            result.grad_fn.register_hook(lambda made, given: _carried_back(made, source))
    return result


def _carried_back(gradients: Any, source: Place) -> Any:
    """Natively the two sides would share one gradient, and so one mark."""
    return tuple(None if each is None else put(each.clone(), source) for each in gradients)


def _to(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    tensor, *rest = args
    copy = kwargs.pop("copy", False)
    if len(rest) > 1 and all(type(each) is bool for each in rest[-2:]):
        copy = rest.pop()
    if "other" in kwargs:
        rest.insert(0, kwargs.pop("other"))
    device, dtype, _, memory_format = parse_to(name, torch._C._nn._parse_to, rest, kwargs)
    changes = {"dtype": dtype, "memory_format": memory_format}
    if device is None:
        return _moved(tensor, None if tensor.is_meta else place_of(tensor), copy, **changes)
    target = named(device)
    return _moved(tensor, target, copy, device="cpu" if target else device, **changes)


def _cuda(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    device = args[1] if len(args) > 1 else kwargs.get("device")
    target = named("cuda" if device is None or device == -1 else device)
    if target in (None, CPU):
        raise RuntimeError("Invalid device, must be cuda device")
    return _moved(args[0], target, device="cpu", memory_format=kwargs.get("memory_format"))


def _cpu(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    return _moved(args[0], CPU, device="cpu", **kwargs)


def _type_as(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    return _to(name, func, (*args, *kwargs.values()), {})


def _type(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    tensor, kind = args[0], args[1] if len(args) > 1 else kwargs.get("dtype")
    if kind is None:
        return type_name(tensor)
    source = place_of(tensor)
    if isinstance(kind, torch.dtype):
        return mark(func(*args, **kwargs), source)
    if isinstance(kind, str) and kind.startswith("torch.cuda."):
        kind = getattr(torch.cuda, kind.rpartition(".")[2])
    if isinstance(kind, GpuTensorType):
        return _moved(tensor, named("cuda") if source is CPU else source, dtype=kind.dtype)
    return mark(func(_moved(tensor, CPU), kind), CPU)


def _create(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    model = (args or tuple(kwargs.values()) or [None])[0] if name in _AFTER_A_MODEL else kwargs.get("out")
    if kwargs.get("device") is None:
        target = place_of(model) if isinstance(model, Tensor) else CPU
    elif given := take_device(kwargs):
        target = given
    else:
        return func(*args, **kwargs)
    is_pinned = kwargs.pop("pin_memory", False)
    result = mark(arithmetic.run(name, func, args, kwargs, target), target)
    memory.count(result, target)
    return _pinned(result) if is_pinned else result


def _convert(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    """These may share the memory of what they are given."""
    target = take_device(kwargs)
    result = func(*args, **kwargs)
    given = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
    mark(result, place_of(given[-1]) if given else CPU)
    return _moved(result, target) if target else result


def _pinned(tensor: Any) -> Any:
    if place_of(tensor) is not CPU:
        raise RuntimeError(f"cannot pin '{type_name(tensor)}' only dense CPU tensors can be pinned")
    driver.resolve(None)
    mark_of(storage_of(tensor)).is_pinned = True
    return tensor


def _pin_memory(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    tensor = args[0]
    if mark_of(storage_of(tensor)).is_pinned:
        return tensor
    return _pinned(mark(tensor.clone(), place_of(tensor)))


RULES: dict[str, Function] = {
    **dict.fromkeys((*_FROM_NOTHING, *_AFTER_A_MODEL), _create),
    **dict.fromkeys(("as_tensor", "asarray", "sparse_coo_tensor", "sparse_csr_tensor"), _convert),
    "to": _to,
    "cuda": _cuda,
    "cpu": _cpu,
    "type": _type,
    "type_as": _type_as,
    "pin_memory": _pin_memory,
}
