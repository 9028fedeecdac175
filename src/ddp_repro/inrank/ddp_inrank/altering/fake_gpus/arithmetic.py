"""Calls that compute: they run where their tensors are, and so do their results."""

from __future__ import annotations

from typing import Any

import torch

from ... import NOT_FAKED
from . import driver, generators, kernels, mixing, precision
from .patching import Function
from .places import CPU, Place, mark, place_of, take_device, tensors_in
from .questions import pass_on

_NO_CPU_KERNEL = "with arguments from the 'CPU' backend"


def compute(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    if "device" in kwargs and (target := take_device(kwargs)):
        return mark(run(name, func, args, kwargs, target), target)
    tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
    places = set(map(place_of, tensors))
    if len(places) > 1:
        place, func = mixing.settle(name, func, args, tensors)
    else:
        place = places.pop() if places else CPU
    result = run(name, func, args, kwargs, place)
    is_in_place = name[-1:] == "_" and name[-2:] != "__"
    return result if is_in_place else mark(result, place)


def run(name: str, func: Function, args: Any, kwargs: Any, place: Place) -> Any:
    if "generator" in kwargs:
        generators.check(kwargs, place)
    if place is CPU:
        return func(*args, **kwargs)
    if driver.is_bad_fork:
        driver.fail("initialization error")
    func = kernels.MISSING.get(name, func)
    if name in precision.PRODUCTS or precision.is_any_autocast_on():
        func = precision.as_on_cuda(name, func, args)
    try:
        if generators.apart and generators.is_random(name):
            return generators.draw_on(place, func, args, kwargs)
        return func(*args, **kwargs)
    except RuntimeError as error:
        if _NO_CPU_KERNEL in str(error):
            raise RuntimeError(f"{NOT_FAKED} the operator {name}, which has no kernel for the CPU") from None
        if not precision.lacks_kernel(name, error):
            raise
    return precision.widened(func, *args, **kwargs)


def _pack(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    lengths = args[1]
    if (place := place_of(lengths)) is not CPU and not place.is_guess:
        raise RuntimeError(
            "'lengths' argument should be a 1D CPU int64 tensor, "
            f"but got {lengths.dim()}D {place} Long tensor"
        )
    return _keep_sizes_on_cpu(name, func, args, kwargs)


def _keep_sizes_on_cpu(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    data, sizes = func(*args, **kwargs)
    return mark(data, place_of(args[0])), mark(sizes, CPU)


def _attend(name: str, func: Function, args: Any, kwargs: Any) -> Any:
    """A job may allow only kernels that the CPU does not have."""
    was_allowed = torch.backends.cuda.math_sdp_enabled()
    torch.backends.cuda.enable_math_sdp(True)
    try:
        return compute(name, func, args, kwargs)
    finally:
        torch.backends.cuda.enable_math_sdp(was_allowed)


RULES: dict[str, Function] = {
    "scaled_dot_product_attention": _attend,
    "copy_": pass_on,
    "_foreach_copy_": pass_on,
    "_pack_padded_sequence": _pack,
    "_pad_packed_sequence": _keep_sizes_on_cpu,
}
