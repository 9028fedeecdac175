"""Observes signals: who sends them, who is ready for them, and when a handler takes a SIGTERM."""

from __future__ import annotations

import os
from typing import Any

from .ending import own_stack, remember_script_frame
from .events import describe_frames, emit
from .imports import when_imported
from .standins import Call, Steps, callers, observe, stand_in

_SIGTERM = 15
_handling_files: set[str] = set()


def install() -> None:
    observe(os, "kill", _note_sender)
    observe(os, "killpg", _note_sender)
    when_imported("signal", _observe_handlers)


def start_in_fork() -> None:
    _handling_files.clear()


def _observe_handlers(signal: Any) -> None:
    observe(signal, "raise_signal", lambda call: _note_sender(Call([os.getpid(), *call.args], {})))
    observe(signal, "signal", _note_handler)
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
        caller = next(callers())
        if caller.f_code.co_filename not in _handling_files:
            _handling_files.add(caller.f_code.co_filename)
            emit("handles_signals", stack=describe_frames([(caller, caller.f_lineno)]))
        if number == _SIGTERM:
            call.args[:] = number, _Noting(handler)
            call.kwargs.clear()
    yield from _show_the_jobs_handler(call)


def _show_the_jobs_handler(call: Call) -> Steps:
    result = yield
    if isinstance(result.value, _Noting):
        result.value = result.value.handler


class _Noting:
    def __init__(self, handler: Any) -> None:
        self.handler = handler
        self._call = stand_in(handler, _note_sigterm)

    @property
    def __call__(self) -> Any:
        """A method would add its frame to the job's tracebacks."""
        return self._call


def _note_sigterm(call: Call) -> None:
    remember_script_frame()
    emit("terminated", stack=own_stack())
