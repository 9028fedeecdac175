"""Keeps the mode on in every thread and for every call, and out of the job's sight.

torch's Python functions, from `backward` to `all_reduce`, are told that there is no mode. So they run with it
on, and it sees each native call that they make.
"""

from __future__ import annotations

import ctypes
import threading
import warnings
from typing import Any

import torch
from torch._C import _len_torch_function_stack
from torch.overrides import _pop_mode, _push_mode

from ... import IMPORT_ROOT
from ...observing.imports import when_imported
from ...observing.standins import callers
from . import mode
from .patching import Function, around, replace, wrap
from .places import first_gpu, mark, marked_place, place_of, tensors_in

_Words = ctypes.POINTER(ctypes.c_void_p)
_TP_AS_SEQUENCE, _SQ_ITEM, _SQ_ASS_ITEM = 13, 3, 5
"""Where CPython keeps these slots, in words."""


def _unaware(ask: Function) -> Function:
    """`ask` answers whether anything overrides torch's functions."""

    def ask_without_mode(*args: Any) -> Any:
        if _len_torch_function_stack() != 1:
            return ask(*args)
        only = _pop_mode()
        try:
            return (only is not mode.MODE) or ask(*args)
        finally:
            _push_mode(only)

    return ask_without_mode


def _call_back_with_mode(add: Function, future: Any, callback: Function) -> Any:
    """gloo's threads run these."""
    return add(future, around(callback, mode.call_with))


def _stay_beneath(module: Any) -> None:
    for name in ("__enter__", "__exit__"):
        wrap(module.DeviceContext, name, mode.call_without)


def _run_unjudged(function: Function, *args: Any, **kwargs: Any) -> Any:
    """For native code whose own moves cannot be seen, such as TorchScript."""
    place = first_gpu(map(place_of, tensors_in((*args, *kwargs.values()))))
    return mark(mode.call_without(function, *args, **kwargs), place)


def _show(function: Function, *args: Any) -> Any:
    if not mode.is_on():
        return function(*args)
    return mode.call_without(mode.MODE.__torch_function__, function, (), args)


def _show_indexing() -> None:
    """Older torch does not show a mode a tensor that is indexed by tensors."""
    for name in ("__getitem__", "__setitem__"):
        wrap(torch.Tensor, name, _show)
    # Python has now made tensors sequences, which `torch.tensor([scalar])` would ask for their length.
    for kind in (torch.Tensor, torch.nn.Parameter):
        slots = ctypes.cast(ctypes.cast(id(kind), _Words)[_TP_AS_SEQUENCE], _Words)
        slots[_SQ_ITEM] = slots[_SQ_ASS_ITEM] = None


def _show_at_caller(show: Function, warning: Any) -> None:
    """A native call's warning names the innermost Python frame, which is now a rule's."""
    if warning.filename.startswith(IMPORT_ROOT) and (frame := next(callers(), None)):
        warning.filename, warning.lineno = frame.f_code.co_filename, frame.f_lineno
    show(warning)


def install() -> None:
    overrides = torch.overrides
    for name in ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic"):
        ask = _unaware(getattr(overrides, name))
        replace(overrides, **{name: ask})
        torch.jit._builtins._register_builtin(ask, "aten::has_torch_function")
    overrides._is_torch_function_mode_enabled = _unaware(overrides._is_torch_function_mode_enabled)
    when_imported("torch.utils._device", _stay_beneath)
    wrap(threading.Thread, "_bootstrap_inner", mode.call_with)
    for name in ("then", "add_done_callback"):
        wrap(torch._C.Future, name, _call_back_with_mode)
    for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        wrap(kind, "__call__", _run_unjudged)
    wrap(torch._C._nested, "nested_tensor", _run_unjudged)
    wrap(warnings, "_showwarnmsg", _show_at_caller)
    mode.enter()
    if marked_place(torch.ones(1)[torch.tensor([0])]) is None:
        _show_indexing()
