"""What torch says on CUDA when tensors are in different places."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import torch

from .patching import RELEASE
from .places import CPU, Place, first_gpu, type_name

INDEXING = frozenset({"index", "index_put", "index_put_", "_index_put_impl_"})
_EXPECTED = "Expected all tensors to be on the same device, but"
_ELEMENTWISE = frozenset({
    "allclose", "binary_cross_entropy", "binary_cross_entropy_with_logits", "complex", "dist", "floor_divide",
    "floor_divide_", "mse_loss", "normal", "polar", "smooth_l1_loss", "soft_margin_loss", "_prelu_kernel",
    "rsub", *INDEXING,
})  # fmt: skip
"""These complain as the operators that are tagged pointwise do."""
_ON_CUDA = {
    "convolution": "wrapper_CUDA__cudnn_convolution",
    "embedding": "wrapper_CUDA__index_select",
    "equal": "wrapper_CUDA__equal",
    "mv": "wrapper_CUDA_addmv_",
    "native_batch_norm": "wrapper_CUDA__cudnn_batch_norm",
    "stack": "wrapper_CUDA_cat",
}
_ARGUMENTS_ON_CUDA = {"embedding": {"weight": "self", "indices": "index"}}


class Operand(NamedTuple):
    name: str
    tensor: Any
    place: Place
    is_written: bool
    item: int | None
    """Its index, in a list."""


def of_operator(op: Any, operands: Sequence[Operand]) -> str:
    name, first = op.overloadpacket.__name__, operands[0]
    odd = next(each for each in operands if each.place is not first.place)
    if name in INDEXING and odd.name == "indices":
        return of_indices(first.place)
    if name in ("masked_fill", "masked_fill_") and odd.name == "mask":
        return (
            "expected self and mask to be on the same device, "
            f"but got mask on {odd.place} and self on {first.place}"
        )
    if name == "convolution" and CPU in (first.place, odd.place):
        mkldnn = " or input should be a MKLDNN tensor and weight is a dense tensor"
        return (
            f"Input type ({type_name(first.tensor)}) and {odd.name} type ({type_name(odd.tensor)}) should be "
            f"the same{mkldnn if first.place is CPU else ''}"
        )
    if name in _ELEMENTWISE or (_is_pointwise(op) and name not in _ON_CUDA):
        return of_elementwise(operands)
    argument = _ARGUMENTS_ON_CUDA.get(name, {}).get(odd.name, odd.name)
    method = f"in method {_wrapper(op, first.place)}"
    if RELEASE >= (2, 8):
        return (
            f"{_EXPECTED} got {argument} is on {odd.place}, different from other tensors on {first.place} "
            f"(when checking argument {method})"
        )
    return f"{_two(first.place, odd.place)} (when checking argument for argument {argument} {method})"


def _is_pointwise(op: Any) -> bool:
    return "pointwise" in str(op.tags) if RELEASE >= (2, 0) else "other" in str(op._schema)


def _wrapper(op: Any, first: Place) -> str:
    """The name of the generated function that checks the arguments."""
    name, overload = op.overloadpacket.__name__, op._schema.overload_name
    if name in _ON_CUDA and not (name == "native_batch_norm" and first is CPU):
        return _ON_CUDA[name]
    key = torch._C.DispatchKey.CompositeExplicitAutogradNonFunctional
    if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key):  # a structured operator
        return "_".join(filter(None, ["wrapper_CUDA", name, overload]))
    return f"wrapper_CUDA_{overload}_{name}"


def of_elementwise(operands: Sequence[Operand]) -> str:
    common = first_gpu(each.place for each in operands)
    return _two(common, next(each.place for each in operands if each.place is not common))


def _two(one: Place, other: Place) -> str:
    return f"{_EXPECTED} found at least two devices, {one} and {other}!"


def of_indices(indexed: Place) -> str:
    return f"indices should be either on cpu or on the same device as the indexed tensor ({indexed})"


def of_rnn(kind: str, given: Place, other: Place) -> str:
    return (
        f"Input and {kind} tensors are not at the same device, "
        f"found input tensor at {given} and {kind} tensor at {other}"
    )


def of_attention(places: Sequence[Place]) -> str:
    return (
        "Expected query, key, and value to have the same device type, but got "
        f"query.device: {places[0]} key.device: {places[1]} and value.device: {places[2]} instead."
    )
