"""Observes signals: who sends them, who is ready for them, and when a handler runs."""

from __future__ import annotations

import _thread
import os
import sys
from types import CodeType, FrameType
from typing import Any

from . import native
from .ending import own_stack, remember_script_frame
from .events import describe_frames, emit
from .imports import when_imported
from .standins import Call, Steps, callers, observe, stand_in

_SIGTERM = 15
_handling_files: set[str] = set()
_handlers_running: list[int] = []
called_by_native_code: set[CodeType] = set()
"""The observer's functions that torch calls from C++. A signal waits until they have returned."""


def install() -> None:
    observe(os, "kill", _note_sender)
    observe(os, "killpg", _note_sender)
    when_imported("signal", _observe_handlers)


def start_in_fork() -> None:
    _handling_files.clear()


def is_in_handler() -> bool:
    return bool(_handlers_running) and _thread.get_ident() in _handlers_running


def _observe_handlers(signal: Any) -> None:
    observe(signal, "raise_signal", lambda call: _note_sender(Call([os.getpid(), *call.args], {})))
    observe(signal, "signal", _note_handler)
    for name in ("alarm", "setitimer"):
        observe(signal, name, lambda call: _note_readiness())
    observe(signal, "getsignal", _show_the_jobs_handler)


def _note_sender(call: Call) -> None:
    pid, number = call.args
    if isinstance(pid, int) and isinstance(number, int) and number:
        sender = next(frame for frame in callers() if frame.f_globals.get("__name__") != "subprocess")
        where = describe_frames([(sender, sender.f_lineno)])
        emit("signalled", pid=abs(pid) or os.getpid(), signal=number, stack=where, by=os.getpid())


def _note_handler(call: Call) -> Steps:
    number, handler = call.given(0, "signalnum"), call.given(1, "handler")
    if callable(handler) and getattr(handler, "__name__", "") != "default_int_handler":
        _note_readiness()
        call.args[:] = number, _Noting(handler, number)
        call.kwargs.clear()
    yield from _show_the_jobs_handler(call)


def _note_readiness() -> None:
    caller = next(callers())
    if caller.f_code.co_filename not in _handling_files:
        _handling_files.add(caller.f_code.co_filename)
        emit("handles_signals", stack=describe_frames([(caller, caller.f_lineno)]))


def _show_the_jobs_handler(call: Call) -> Steps:
    result = yield
    if isinstance(result.value, _Noting):
        result.value = result.value.handler


class _Noting:
    def __init__(self, handler: Any, number: int) -> None:
        self.handler, self._number = handler, number
        self._call = stand_in(handler, _note_handling)

    @property
    def __call__(self) -> Any:
        """A method would add its frame to the job's tracebacks."""
        if frame := _frame_within_native_code():
            frame.f_trace = _raised_when_freed(self._number, frame.f_trace)
            return _do_nothing
        return self._call


def _frame_within_native_code() -> FrameType | None:
    """Alone, a job handles no signal while torch's native code runs. Observing must not give it a chance."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code not in called_by_native_code:
        frame = frame.f_back
    return frame


def _raised_when_freed(number: int, earlier: object) -> Any:
    """No Python runs between the end of a frame and the freeing of what it holds."""
    members = {"__del__": staticmethod(native.raising(number)), "__call__": _do_nothing, "earlier": earlier}
    return type("Postponed", (), members)()


def _do_nothing(*arguments: object) -> None:
    pass


def _note_handling(call: Call) -> Steps:
    if call.args[0] == _SIGTERM:
        remember_script_frame()
        emit("terminated", stack=own_stack())
    _handlers_running.append(_thread.get_ident())
    yield
    _handlers_running.pop()
