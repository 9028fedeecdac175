"""Calls whose tensors are in several places. Most are mistakes, but some functions allow it.

A function is judged by the operators that it calls, as on CUDA. That also gives the error its names.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Sequence

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import complaints
from .complaints import Operand
from .patching import Function
from .places import CPU, Place, Tensor, first_gpu, mark, marked_place, place_of, tensors_in

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_RNNS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_MOVE_THEIR_ARGUMENTS = ("ctc_loss",)
"""Natively every tensor is on the CPU already, so the judge would see no move."""
_MAY_MIX = frozenset({
    "_foreach_copy_", "_sparse_coo_tensor_with_dims_and_tensors", "as_strided_scatter",
    "bernoulli_", "copy", "copy_", "diagonal_scatter", "is_same_size", "resize_as_", "select_scatter",
    "slice_scatter",
})  # fmt: skip
_TAKE_NO_SCALAR = frozenset({
    "addmm", "addmv", "cat", "embedding", "equal", "gather", "index_add", "index_copy", "index_select",
    "nll_loss_forward", "stack",
})  # fmt: skip


def settle(name: str, func: Function, args: Sequence[Any], tensors: Sequence[Any]) -> tuple[Place, Function]:
    """Where the result will be, and the function to call."""
    places = list(map(place_of, tensors))
    known = [place for place in places if not place.is_guess]
    place = first_gpu((*known, *places))
    if len(set(known)) <= 1 or name in _MOVE_THEIR_ARGUMENTS:
        return place, func
    if name in ("__getitem__", "__setitem__"):
        _check_indices(places[0], tensors_in(args[1:2]))
        if all(place_of(value) is places[0] or not value.dim() for value in tensors_in(args[2:])):
            return places[0], func
    if name in _RNNS:
        _check_rnn(tensors, is_packed=isinstance(args[1], Tensor) and args[1].dtype == torch.int64)
        return place, func
    if name == "scaled_dot_product_attention" and len({each.device.type for each in places[:3]}) > 1:
        raise RuntimeError(complaints.of_attention(places))
    return place, partial(_judged, func)


def _check_indices(indexed: Place, indices: Sequence[Any]) -> None:
    for index in indices:
        place = place_of(index)
        if index.dim() and place not in (CPU, indexed) and not (place.is_guess or indexed.is_guess):
            raise RuntimeError(complaints.of_indices(indexed))


def _check_rnn(tensors: Sequence[Any], is_packed: bool) -> None:
    """The CPU's kernels are other ones, so the operators would tell nothing."""
    given = place_of(tensors[0])
    if given.is_guess:
        return
    for tensor in tensors[1 + is_packed :]:
        if (place := place_of(tensor)).index != given.index and not place.is_guess:
            kind = "hidden" if tensor.dim() == 3 else "parameter"
            raise RuntimeError(complaints.of_rnn(kind, given, place))


def _judged(func: Function, *args: Any, **kwargs: Any) -> Any:
    with _Judge():
        return func(*args, **kwargs)


class _Judge(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first use would import it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE):  # in inference mode
            with self:
                return op._op_dk(_COMPOSITE, *args, **kwargs)
        name, operands = op.overloadpacket.__name__, _operands(op, args, kwargs)
        if name.startswith(("_foreach_", "_fused_", "_amp_foreach")) and name not in _MAY_MIX:
            return _run_for_each(op, args, kwargs, operands)
        if op.namespace == "aten" and name not in _MAY_MIX:
            _check(op, [each for each in operands if _counts(name, each, operands[0])])
        result = op(*args, **kwargs)
        return mark(result, first_gpu(each.place for each in operands)) if operands else result


def _operands(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Operand]:
    """What a function made for itself has no mark, and goes with everything."""
    found = []
    for position, parameter in enumerate(op._schema.arguments):
        value = args[position] if position < len(args) else kwargs.get(parameter.name)
        is_written = bool(parameter.alias_info and parameter.alias_info.is_write)
        items = enumerate(value) if isinstance(value, (list, tuple)) else [(None, value)]
        for item, tensor in items:
            if isinstance(tensor, Tensor) and (place := marked_place(tensor)) and not place.is_guess:
                found.append(Operand(parameter.name, tensor, place, is_written, item))
    return found


def _counts(name: str, operand: Operand, first: Operand) -> bool:
    """Whether it must be where the others are."""
    if operand.name == "indices" and operand.item is not None:
        return operand.place is not CPU
    if operand.tensor.dim() or operand.is_written or name in _TAKE_NO_SCALAR:
        return True
    if operand.name in ("value", "values") and operand is not first:  # read as a number
        return False
    return operand.place is not CPU or name in complaints.INDEXING


def _check(op: Any, operands: Sequence[Operand]) -> None:
    if len({each.place for each in operands}) > 1:
        raise RuntimeError(complaints.of_operator(op, operands))


def _run_for_each(op: Any, args: Any, kwargs: Any, operands: Sequence[Operand]) -> Any:
    """The tensors with one index belong together."""
    rows: dict[int | None, list[Operand]] = {}
    for each in operands:
        if each.name != "scalars" and (each.tensor.dim() or each.is_written or each.place is not CPU):
            rows.setdefault(each.item, []).append(each)
    shared = rows.pop(None, [])
    for row in rows.values():
        if len({each.place for each in (*row, *shared)}) > 1:
            raise RuntimeError(complaints.of_elementwise([*row, *shared]))
    result = op(*args, **kwargs)
    for item, tensor in enumerate(tensors_in([result])):
        mark(tensor, rows[item][0].place if item in rows else CPU)
    return result
