"""Tells the controller where each thread is, on machines where it cannot see that from outside.

The question is a signal aimed at one raw thread that waits for it, so no other thread is interrupted.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import gc
import json
import os
import sys
import time
from contextlib import suppress
from types import FrameType

from .. import THREADS
from .events import describe_frames, emit, run_file, write_whole
from .waits import current_wait

ASK_SIGNAL: int = _signal.SIGRTMAX - 3

_main_ident = _thread.get_ident()
_listens = False


def listen() -> None:
    global _listens
    started = _thread.allocate_lock()
    started.acquire()

    def answer_forever() -> None:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals())
        emit("listening", thread=_thread.get_native_id())
        started.release()
        while _signal.sigwait([ASK_SIGNAL]):
            with suppress(Exception):  # an unanswered question only leaves the controller in doubt
                _answer()

    with suppress(RuntimeError):  # out of threads
        _thread.start_new_thread(answer_forever, ())
        _listens = started.acquire()


def listen_in_fork() -> None:
    global _main_ident
    _main_ident = _thread.get_ident()
    if _listens:
        listen()


def _current_frames() -> dict[int, FrameType]:
    """Python 3.11 deadlocks if the collector frees a `threading.local` during this call."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return sys._current_frames()
    finally:
        if was_enabled:
            gc.enable()


def _stack(frame: FrameType | None) -> list[dict[str, object]]:
    frames = []
    while frame:
        frames.append((frame, frame.f_lineno))
        frame = frame.f_back
    return describe_frames(reversed(frames))


def _answer() -> None:
    asked_at, pid = time.monotonic(), os.getpid()
    known = dict(getattr(sys.modules.get("threading"), "_active", {}))
    native_ids = {**{ident: thread.native_id for ident, thread in known.items()}, _main_ident: pid}
    frames = {native_ids.get(ident): frame for ident, frame in _current_frames().items()}
    threads = [
        {"id": thread, "stack": _stack(frames.get(thread)), "wait": current_wait(pid, thread)}
        for thread in set(map(int, os.listdir("/proc/self/task"))) - {_thread.get_native_id()}
    ]
    write_whole(run_file(THREADS.format(pid)), json.dumps({"time": asked_at, "threads": threads}).encode())
