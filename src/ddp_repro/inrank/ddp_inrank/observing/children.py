"""Observes the processes that a job starts: which are ranks, who signals them and how they end."""

from __future__ import annotations

import os
import sys
from functools import wraps
from typing import Any

from .. import NEW_RANK
from . import ending, output
from .events import describe_frames, emit
from .imports import when_imported


def install() -> None:
    when_imported("subprocess", _observe_popen)
    when_imported("multiprocessing.process", _observe_multiprocessing)
    _observe_waitpid()
    for name in ("kill", "killpg"):
        _observe_signals(name)


def _observe_popen(subprocess: Any) -> None:
    start, handle_status = subprocess.Popen.__init__, subprocess.Popen._handle_exitstatus

    @wraps(start)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        numbers = _new_rank_numbers(kwargs.get("env") or {})
        if numbers:
            kwargs["env"] = {**kwargs["env"], NEW_RANK: "1"}
        start(self, *args, **kwargs)
        if numbers:
            emit("rank", pid=self.pid, **numbers)

    # subprocess keeps its own reference to waitpid, which may predate the hook below.
    def _handle_exitstatus(self: Any, *args: Any, **kwargs: Any) -> None:
        handle_status(self, *args, **kwargs)
        emit("exited", pid=self.pid, code=self.returncode)

    subprocess.Popen.__init__ = __init__
    subprocess.Popen._handle_exitstatus = _handle_exitstatus


def _new_rank_numbers(env: Any) -> dict[str, int]:
    """A child that is given another rank than its parent's is a rank; one that inherits it is a helper."""
    return {
        name.lower(): int(env[name])
        for name in ("RANK", "LOCAL_RANK")
        if str(env.get(name)).isdecimal() and env[name] != os.environ.get(name)
    }


def _observe_multiprocessing(process: Any) -> None:
    run_target = process.BaseProcess.run

    @wraps(run_target)
    def run(self: Any) -> None:
        if getattr(self._target, "__module__", None) == "torch.multiprocessing.spawn":
            emit("rank", local_rank=self._args[1])
            output.take_own_output()
        try:
            run_target(self)
        except Exception as error:  # multiprocessing prints it without sys.excepthook
            ending.record_uncaught(error)
            raise
        ending.record_finish(cleanly=True)

    process.BaseProcess.run = run


def _observe_waitpid() -> None:
    wait = os.waitpid

    @wraps(wait)
    def waitpid(pid: int, options: int, /) -> tuple[int, int]:
        child, status = wait(pid, options)
        if child and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            emit("exited", pid=child, code=exit_code(status))
        return child, status

    os.waitpid = waitpid


def exit_code(wait_status: int) -> int:
    return -os.WTERMSIG(wait_status) if os.WIFSIGNALED(wait_status) else os.WEXITSTATUS(wait_status)


def _observe_signals(name: str) -> None:
    send = getattr(os, name)

    @wraps(send)
    def observed(pid: int, signal: int, /) -> None:
        if isinstance(pid, int) and isinstance(signal, int) and signal:
            caller = sys._getframe().f_back
            while caller and caller.f_globals.get("__name__") == "subprocess":
                caller = caller.f_back
            sender = describe_frames([(caller, caller.f_lineno)] if caller else [])
            emit("signalled", pid=pid, signal=signal, sender=sender)
        send(pid, signal)

    setattr(os, name, observed)
