"""Observes the processes that a job starts: which are ranks, and how they end."""

from __future__ import annotations

import os
from typing import Any

from .. import NEW_RANK
from . import ending, output, secrets
from .events import emit, run_file, text
from .imports import when_imported
from .standins import Call, Steps, observe, stand_in

_POOLS = ("multiprocessing.pool", "concurrent.futures.process", "loky.process_executor")
_RANK_PARAMETERS = ("rank", "global_rank", "local_rank")


def install() -> None:
    when_imported("subprocess", _observe_subprocess)
    when_imported("multiprocessing.process", _observe_multiprocessing)
    for method in ("fork", "forkserver"):
        when_imported(
            f"multiprocessing.popen_{method}", lambda module: observe(module.Popen, "poll", _note_exit)
        )


def _observe_subprocess(subprocess: Any) -> None:
    observe(subprocess.Popen, "__init__", _note_new_rank)
    observe(subprocess.Popen, "_handle_exitstatus", _note_exit)


def _note_new_rank(call: Call) -> Steps:
    """A child that is given another rank than its parent's is a rank; one that inherits it is a helper."""
    env = call.kwargs.get("env") or {}
    secrets.tell(run_file(), call.given(1, "args"), env)
    numbers = {
        name.lower(): int(env[name])
        for name in ("RANK", "LOCAL_RANK")
        if str(env.get(name)).isdecimal() and env[name] != os.environ.get(name)
    }
    if numbers:
        call.kwargs["env"] = {**env, NEW_RANK: "1"}
        if (yield).error is None:
            restarts = env.get("TORCHELASTIC_MAX_RESTARTS", "0") != "0"
            emit("rank", pid=call.args[0].pid, by=os.getpid(), may_restart=restarts, **numbers)


def _note_exit(call: Call) -> Steps:
    popen = call.args[0]
    if popen.returncode is None:
        yield
        if popen.returncode is not None:
            emit("exited", pid=popen.pid, code=popen.returncode)


def _observe_multiprocessing(module: Any) -> None:
    process = module.BaseProcess
    observe(process, "start", _note_start)
    observe(process, "_bootstrap", _note_task)
    process.exitcode = property(stand_in(process.exitcode.fget, _note_look), doc=process.exitcode.__doc__)


def _note_start(call: Call) -> Steps:
    """A child that is no plain fork imports the script first, and may die there."""
    process = call.args[0]
    task = _task_of(process)  # `start` forgets the target
    if (yield).error is None and getattr(process._popen, "method", "fork") != "fork":
        emit("task", pid=process.pid, **task)


def _note_task(call: Call) -> None:
    process = call.args[0]
    # On the instance, since a subclass may have a `run` of its own.
    observe(process, "run", _note_result)
    if getattr(_target_of(process), "__module__", None) == "torch.multiprocessing.spawn":
        emit("rank", local_rank=process._args[1], by=process._parent_pid)
        output.take_own_output()
    emit("task", **_task_of(process))


def _target_of(process: Any) -> Any:
    target = getattr(process, "_target", None) or type(process).run
    return getattr(target, "func", target)


def _task_of(process: Any) -> dict[str, object]:
    target = _target_of(process)
    module, code = getattr(target, "__module__", None) or "", getattr(target, "__code__", None)
    task = {
        "file": text(code.co_filename) if code else "<unknown>",
        "line": code.co_firstlineno if code else 0,
        "function": getattr(target, "__qualname__", ""),
    }
    is_pooled = module.endswith(_POOLS)
    return {
        "stack": [task],
        "by": process._parent_pid,
        "is_pooled": is_pooled,
        "rank": _rank_of(process, code),
    }


def _rank_of(process: Any, code: Any) -> int | None:
    names = code.co_varnames[: code.co_argcount] if code else ()
    names = names[1:] if names[:1] == ("self",) else names
    given = {
        **vars(process),
        **dict(zip(names, getattr(process, "_args", ()))),
        **getattr(process, "_kwargs", {}),
    }
    return next((given[name] for name in _RANK_PARAMETERS if type(given.get(name)) is int), None)


def _note_result(call: Call) -> Steps:
    error = (yield).error
    if error is None:
        ending.record_finish(to_the_end=True)
    elif not isinstance(error, SystemExit):  # multiprocessing prints it without sys.excepthook
        ending.record_uncaught(error)


def _note_look(call: Call) -> Steps:
    if (yield).value:
        emit("heeded", pid=call.args[0].pid)
