"""Observes how a process ends: its exception, also a swallowed one, and whether its script finished."""

from __future__ import annotations

import atexit
import os
import sys
from types import FrameType

from .. import EXIT_CODE, IMPORT_ROOT
from . import native, secrets
from .events import describe_frames, emit, frames_of, imported_versions, run_file, text
from .standins import Call, Steps, callers, observe

_MESSAGE_LIMIT = 200_000
_CHAIN_LIMIT = 5

_recorded_id: int | None = None
_asked_for_success = False
_exit_stack: list[dict[str, object]] = []
_script_frame: FrameType | None = None


def install() -> None:
    is_default = sys.excepthook is sys.__excepthook__
    observe(sys, "excepthook", _note_exception)
    if is_default:  # libraries compare the two
        sys.__excepthook__ = sys.excepthook
    observe(sys, "exit", _note_exit)
    observe(os, "_exit", _note_sudden_exit)
    for name in ("execv", "execve"):
        observe(os, name, _note_exec)
    atexit.register(_at_exit)  # the first to register runs last


def _note_exception(call: Call) -> None:
    if _ended_the_script(call.args[1]):
        record_uncaught(call.args[1])


def _ended_the_script(error: BaseException | None) -> bool:
    """Jobs call the hook themselves to log an error, and C code prints one that way and goes on."""
    trace = None if error is None else error.__traceback__
    if error is None or error is not getattr(sys, "last_value", None):
        return False
    if trace is None:
        return isinstance(error, SyntaxError)
    frame = trace.tb_frame
    is_outermost = frame.f_back is None or frame.f_back.f_code.co_filename.startswith(IMPORT_ROOT)
    return is_outermost and frame.f_globals.get("__name__") in ("__main__", "runpy")


def _note_exit(call: Call) -> None:
    note_exit_code(call.given(0, "status"))
    _exit_stack[:] = own_stack()
    # Hydra and torch.multiprocessing print the exception that they are handling, then exit.
    handled = sys.exc_info()[1]
    if not _asked_for_success and isinstance(handled, Exception):
        emit("swallowed", error=_describe(handled))


def _note_sudden_exit(call: Call) -> None:
    code, handled = call.given(0, "status") & 0xFF, sys.exc_info()[1]
    if code and isinstance(handled, Exception):
        emit("swallowed", error=_describe(handled))
    emit("exiting", code=code, stack=_exit_stack or own_stack())


def _note_exec(call: Call) -> Steps:
    emit("replaced", cleanly=True)
    yield
    emit("replaced", cleanly=False)


def own_stack() -> list[dict[str, object]]:
    return describe_frames(reversed([(frame, frame.f_lineno) for frame in callers()]))


def note_exit_code(code: object) -> None:
    global _asked_for_success
    _asked_for_success = code is None or (isinstance(code, int) and code == 0)


def remember_script_frame() -> None:
    """Keep the script's own frame: at exit, only it tells a return from a `raise SystemExit`."""
    global _script_frame
    for frame in callers():
        if frame.f_globals is vars(sys.modules["__main__"]) and frame.f_code.co_name == "<module>":
            _script_frame = frame


def record_uncaught(error: BaseException) -> None:
    global _recorded_id
    if id(error) != _recorded_id:
        _recorded_id = id(error)
        emit("raised", error=_describe(error), versions=imported_versions())


def record_finish(to_the_end: bool) -> None:
    secrets.tell(run_file())
    cleanly, stack = to_the_end or _asked_for_success, [] if to_the_end else _exit_stack
    emit("finished", cleanly=cleanly, to_the_end=to_the_end, stack=stack, versions=imported_versions())


def _at_exit() -> None:
    global _script_frame
    error = getattr(sys, "last_value", None)  # set even when the job replaced sys.excepthook, as rich does
    if error and _ended_the_script(error) and not _asked_for_success:
        emit("swallowed", error=_describe(error))
    record_finish(_script_returned())
    native.write_exit_code_to(run_file(EXIT_CODE.format(os.getpid())))
    _script_frame = None


def _script_returned() -> bool:
    if _script_frame is None:
        return False
    from opcode import opname

    return opname[_script_frame.f_code.co_code[_script_frame.f_lasti]].startswith("RETURN_")


def _describe(error: BaseException, depth: int = 1) -> dict[str, object]:
    secrets.tell(run_file())  # the job may have set some, as load_dotenv does
    frames = frames_of(error.__traceback__)
    try:
        message = str(error)
    except Exception:
        message = "<str() of the exception failed>"
    earlier = error.__cause__ if error.__suppress_context__ else error.__context__
    if earlier is None and isinstance(error.__context__, RuntimeError):
        earlier = error.__context__  # `from None` must not hide a lost peer
    return {
        "type": type(error).__name__,
        "bases": [base.__name__ for base in type(error).__mro__[1:-1]],
        "message": text(message[:_MESSAGE_LIMIT]),
        "stack": describe_frames(frames),
        "after": _describe(earlier, depth + 1) if earlier and depth < _CHAIN_LIMIT else None,
    }
