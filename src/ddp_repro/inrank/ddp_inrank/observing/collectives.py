"""Records each collective and point-to-point call before it starts.

A kernel at the `BackendSelect` key of torch's c10d operators sees them all, also those that DDP makes in C++.
"""

from __future__ import annotations

import math
import sys
from functools import lru_cache
from typing import Any, Callable, NamedTuple

from . import channels, compiler, journal, signals, sites
from .imports import when_imported


class _Operator(NamedTuple):
    op: str
    shown: int | None = 0
    """The argument that holds this rank's tensors."""
    sized: int | None = 0
    """The argument that must have as many values on every rank."""
    root: int | None = None
    """How many places after the group the root or the peer is given."""


_OPERATORS = {
    "allreduce_": _Operator("all_reduce"),
    "allreduce_coalesced_": _Operator("all_reduce"),
    "broadcast_": _Operator("broadcast", root=1),
    "reduce_": _Operator("reduce", root=2),
    "allgather_": _Operator("all_gather", 1),
    "allgather_coalesced_": _Operator("all_gather", 1),
    "allgather_into_tensor_coalesced_": _Operator("all_gather", 1),
    "_allgather_base_": _Operator("all_gather", 1),
    "reduce_scatter_": _Operator("reduce_scatter", 1, 1),
    "reduce_scatter_tensor_coalesced_": _Operator("reduce_scatter", 1, 1),
    "_reduce_scatter_base_": _Operator("reduce_scatter", 1, 1),
    "gather_": _Operator("gather", 1, 1, root=1),
    "gather_into_tensor_": _Operator("gather", 1, 1, root=1),
    "scatter_": _Operator("scatter", root=1),
    "alltoall_": _Operator("all_to_all", 1, None),
    "alltoall_base_": _Operator("all_to_all", 1, None),
    "barrier": _Operator("barrier", None, None),
    "monitored_barrier_": _Operator("monitored_barrier", None, None),
    "send": _Operator("send", root=1),
    "recv_": _Operator("recv", root=1),
    "recv_any_source_": _Operator("recv"),
}
_libraries: list[object] = []  # a library's kernels go when it does


def install() -> None:
    when_imported("torch", _add_kernels)
    compiler.hide(globals())


def _add_kernels(torch: Any) -> None:
    present = {name: each for name, each in _OPERATORS.items() if hasattr(torch.ops.c10d, name)}
    if not present or _libraries:  # before torch 1.13, collectives are no operators
        return
    library = torch.library.Library("c10d", "IMPL")
    _libraries.append(library)
    for name, operator in present.items():
        overload = getattr(torch.ops.c10d, name).default
        kernel, options = _kernel(torch, overload, operator)
        signals.called_by_native_code.add(kernel.__code__)
        library.impl(name, kernel, "BackendSelect", **options)


def _kernel(torch: Any, overload: Any, operator: _Operator) -> tuple[Callable[..., Any], dict[str, bool]]:
    types = [str(argument.type) for argument in overload._schema.arguments]
    group_at = next(place for place, name in enumerate(types) if name.endswith("ProcessGroup"))
    gets_keys = hasattr(overload, "redispatch")
    go_on = _redispatch(torch, overload) if gets_keys else _dispatch_by_tensors(torch, overload)

    set_compiler = compiler.switch_of(torch)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        compiling = set_compiler(None)
        try:
            with torch._C.DisableTorchFunction():  # a mode would see the looks at the tensors
                _record(operator, args[gets_keys:], group_at)
        finally:
            set_compiler(compiling)
        try:
            return go_on(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = None  # only the observer's frames are in it yet
            raise

    return kernel, {"with_keyset": True} if gets_keys else {}


def _redispatch(torch: Any, overload: Any) -> Callable[..., Any]:
    later = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
    redispatch = overload._handle.redispatch_boxed
    return lambda keys, *args, **kwargs: redispatch(keys & later, *args, **kwargs)


def _dispatch_by_tensors(torch: Any, overload: Any) -> Callable[..., Any]:
    """Older torch does not tell a kernel its keys."""
    native, name, call_for_key = torch._C, overload._schema.name, overload._op_dk
    keys = {
        key: getattr(native.DispatchKey, key)
        for key in ("CPU", "CUDA", "SparseCPU", "SparseCUDA", "XPU", "HPU", "CompositeExplicitAutograd")
        if hasattr(native.DispatchKey, key) and native._dispatch_has_kernel_for_dispatch_key(name, key)
    }

    def go_on(*args: Any, **kwargs: Any) -> Any:
        with native.DisableTorchFunction():
            for key in (*map(key_of, _tensors(args[:2])[:1]), "CompositeExplicitAutograd"):
                if key in keys:
                    return call_for_key(keys[key], *args, **kwargs)
            # No kernel takes such a tensor, and torch has its own words for that.
            exclude(native.DispatchKey.BackendSelect, True)
            try:
                return overload(*args, **kwargs)
            finally:
                exclude(native.DispatchKey.BackendSelect, False)

    def key_of(tensor: Any) -> str:
        layout = "" if tensor.layout == torch.strided else "Sparse" if tensor.is_sparse else "Other"
        return f"{layout}{tensor.device.type.upper()}"

    exclude = native._dispatch_tls_set_dispatch_key_excluded
    return go_on


def _record(operator: _Operator, args: tuple[Any, ...], group_at: int) -> None:
    if book := journal.current():
        try:
            _add_call(book, operator, args, group_at)
        except Exception:
            book.counters[journal.IS_INCOMPLETE] = 1


def _add_call(book: journal.Journal, operator: _Operator, args: tuple[Any, ...], group_at: int) -> None:
    op, shown, sized, root_at = operator
    tensors = [] if shown is None else _tensors(args[shown])
    group = channels.group_of(args[group_at])
    if group is None or (tensors and tensors[0].is_meta):
        return
    root = -1 if root_at is None else args[group_at + root_at]
    if op in ("send", "recv"):
        channel, root = channels.to_peer(group, op, root), args[group_at + (root_at or 0) + 1]  # the tag
    else:
        channel, root = group, group.members[root] if 0 <= root < len(group.members) else root
    shapes = tuple([tensor.shape for tensor in tensors])
    size, text = _described(shapes)
    if sized != shown:
        size = -1 if sized is None else sum([tensor.numel() for tensor in _tensors(args[sized])])
    site = sites.site_of(book, sys._getframe(3), op, channel, tensors)
    book.add_call(channel.name, site, size, root, text)


@lru_cache(maxsize=256)
def _described(shapes: tuple[tuple[int, ...], ...]) -> tuple[int, bytes]:
    """The number of values, and the shapes as text."""
    text = "".join(f"{'x'.join(map(str, shape))};" for shape in shapes[:8])
    return sum(map(math.prod, shapes)), text.encode()


def _tensors(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [tensor for each in value for tensor in _tensors(each)]
    return [value] if isinstance(value, sys.modules["torch"].Tensor) else []
