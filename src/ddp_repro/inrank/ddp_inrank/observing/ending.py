"""Observes how a process ends: its exception, also a swallowed one, and whether its script finished."""

from __future__ import annotations

import atexit
import sys
from functools import wraps
from types import FrameType, TracebackType
from typing import Any, NoReturn

from .events import describe_frames, emit, imported_versions, text

_MESSAGE_LIMIT = 200_000
_CHAIN_LIMIT = 5

_recorded_id: int | None = None
_asked_for_success = False
_script_frame: FrameType | None = None


def install() -> None:
    show, leave = sys.excepthook, sys.exit

    def excepthook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        record_uncaught(error)
        show(kind, error, trace)

    @wraps(leave)
    def exit(code: Any = None, /) -> NoReturn:
        note_exit_code(code)
        # Hydra and torch.multiprocessing print the exception that they are handling, then exit.
        handled = sys.exc_info()[1]
        if not _asked_for_success and isinstance(handled, Exception):
            emit("swallowed", error=_describe(handled))
        leave(code)

    sys.excepthook, sys.exit = excepthook, exit
    atexit.register(_at_exit)  # the first to register runs last


def note_exit_code(code: object) -> None:
    global _asked_for_success
    _asked_for_success = code is None or (isinstance(code, int) and code == 0)


def remember_script_frame() -> None:
    """Keep the outermost frame: at exit, only it tells a return from a `raise SystemExit`."""
    global _script_frame
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
    if frame.f_globals.get("__name__") in ("__main__", "runpy"):
        _script_frame = frame


def record_uncaught(error: BaseException) -> None:
    global _recorded_id
    if id(error) != _recorded_id:
        _recorded_id = id(error)
        emit("raised", error=_describe(error), versions=imported_versions())


def record_finish(cleanly: bool) -> None:
    emit("finished", cleanly=cleanly, versions=imported_versions())


def _at_exit() -> None:
    global _script_frame
    # Set even when the job replaced sys.excepthook, as rich does.
    if hasattr(sys, "last_value") and sys.last_value and not _script_returned() and not _asked_for_success:
        emit("swallowed", error=_describe(sys.last_value))
    record_finish(cleanly=_asked_for_success or _script_returned())
    _script_frame = None


def _script_returned() -> bool:
    if _script_frame is None:
        return False
    from opcode import opname

    return opname[_script_frame.f_code.co_code[_script_frame.f_lasti]].startswith("RETURN_")


def _describe(error: BaseException, depth: int = 1) -> dict[str, object]:
    frames = []
    trace = error.__traceback__
    while trace:
        frames.append((trace.tb_frame, trace.tb_lineno))
        trace = trace.tb_next
    try:
        message = str(error)
    except Exception:
        message = "<str() of the exception failed>"
    earlier = error.__cause__ if error.__suppress_context__ else error.__context__
    return {
        "type": type(error).__name__,
        "bases": [base.__name__ for base in type(error).__mro__[1:-1]],
        "message": text(message[:_MESSAGE_LIMIT]),
        "stack": describe_frames(frames),
        "after": _describe(earlier, depth + 1) if earlier and depth < _CHAIN_LIMIT else None,
    }
