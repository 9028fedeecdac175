"""Answers the controller's question: where is each thread, and what does it wait for?

The question is a signal aimed at one raw thread that waits for it, so no other thread is interrupted.
"""

from __future__ import annotations

import _thread
import faulthandler
import json
import os
import signal
import sys
import time
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Iterator

from .. import NATIVE_DUMP, THREADS
from . import cuda
from .events import describe_frames, imported_versions, run_file
from .waits import current_wait

ASK_SIGNAL = signal.SIGRTMAX - 3
# Needs no GIL, but can crash a working process: only for one that is about to be ended.
DUMP_SIGNAL = signal.SIGRTMAX - 4

_main_ident = 0
_listener_ident = 0
_dump_fd = -1
_torch_threads: set[int] = set()
_creating: dict[int, tuple[set[int], float | None]] = {}


def listen() -> int | None:
    """Start the answering thread, and return its kernel id."""
    global _main_ident
    _main_ident = _thread.get_ident()
    _torch_threads.clear()
    _creating.clear()
    native_id: list[int] = []
    started = _thread.allocate_lock()
    started.acquire()

    def answer_forever() -> None:
        global _listener_ident
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {DUMP_SIGNAL})
        _listener_ident = _thread.get_ident()
        native_id.append(_thread.get_native_id())
        started.release()
        while signal.sigwait([ASK_SIGNAL]):
            with suppress(Exception):  # an unanswered question only leaves the controller in doubt
                _answer()

    try:
        _arm_dumps()
        _thread.start_new_thread(answer_forever, ())
    except (OSError, RuntimeError):  # out of disk or threads
        return None
    started.acquire()
    return native_id[0]


def _arm_dumps() -> None:
    global _dump_fd
    crashes_are_ours = _dump_fd >= 0 or not faulthandler.is_enabled()
    dump = os.open(run_file(NATIVE_DUMP.format(os.getpid())), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    faulthandler.register(DUMP_SIGNAL, dump, all_threads=True)
    if crashes_are_ours:
        faulthandler.enable(dump, all_threads=False)
        _dump_fd = dump


@contextmanager
def creating_group(timeout: float | None) -> Iterator[None]:
    """Mark this thread as waiting for its peers, and the threads born meanwhile as torch's own."""
    me = _thread.get_native_id()
    outer = _creating.get(me)
    before = _native_ids()
    _creating[me] = (outer[0] if outer else before, None if timeout is None else time.monotonic() + timeout)
    try:
        yield
    finally:
        _torch_threads.update(_native_ids() - before)
        if outer:
            _creating[me] = outer
        else:
            _creating.pop(me, None)


def _native_ids() -> set[int]:
    with suppress(OSError):
        return set(map(int, os.listdir("/proc/self/task")))
    return set()


def has_alarm() -> bool:
    return signal.getitimer(signal.ITIMER_REAL)[0] > 0


def python_stacks() -> list[list[dict[str, object]]]:
    """Each Python thread's stack, the caller's first."""
    frames = _current_frames()
    return [_stack(frames.pop(_thread.get_ident())), *map(_stack, frames.values())]


def _current_frames() -> dict[int, FrameType]:
    return {ident: frame for ident, frame in sys._current_frames().items() if ident != _listener_ident}


def _stack(frame: FrameType | None) -> list[dict[str, object]]:
    frames = []
    while frame:
        frames.append((frame, frame.f_lineno))
        frame = frame.f_back
    return describe_frames(reversed(frames))


def _frames_by_native_id() -> dict[int, FrameType]:
    known = dict(getattr(sys.modules.get("threading"), "_active", {}))
    frames = {}
    for ident, frame in _current_frames().items():
        if ident == _main_ident:
            frames[os.getpid()] = frame
        elif ident in known:
            frames[known[ident].native_id] = frame
    return frames


def _answer() -> None:
    asked_at = time.monotonic()
    frames = _frames_by_native_id()
    creating = dict(_creating)
    threads = [
        {
            "id": native_id,
            "stack": _stack(frames.get(native_id)),
            "wait": current_wait(native_id),
            "of_cuda": cuda.kind_of_thread(native_id),
            "creates_group": native_id in creating,
            "group_expires": creating[native_id][1] if native_id in creating else None,
            "of_torch": native_id in _torch_threads
            or any(native_id not in before for before, _ in creating.values()),
        }
        for native_id in _native_ids() - {_thread.get_native_id()}
    ]
    path = run_file(THREADS.format(os.getpid()))
    with open(f"{path}.new", "w") as answer:
        fields = {"threads": threads, "has_alarm": has_alarm(), "versions": imported_versions()}
        answer.write(json.dumps({"time": asked_at, **fields}))
    os.replace(f"{path}.new", path)
