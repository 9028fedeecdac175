"""Finds where each thread of a process is: from outside, or else by asking the process."""

import ctypes
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..inrank.ddp_inrank import THREADS
from ..inrank.ddp_inrank.observing.listener import ASK_SIGNAL
from ..inrank.ddp_inrank.observing.waits import current_wait
from . import memory, probe
from .events import Answer, Thread, Wait
from .process import Process

_TGKILL = {"x86_64": 234, "aarch64": 131}.get(os.uname().machine)
_syscall = ctypes.CDLL(None).syscall


def look_at_threads(process: Process, folder: Path, patience: float) -> None:
    """Sets `process.threads`: the main thread first, and nothing if the process cannot be seen."""
    found = _ask(process, folder, patience) if process.listener else _read(process)
    named = (replace(thread, name=_name_of(process.pid, thread.id)) for thread in found)
    process.threads = tuple(sorted(named, key=lambda thread: thread.id != process.pid))


def _read(process: Process) -> list[Thread]:
    pid = process.pid
    ids, pythons = probe.thread_ids(pid), {}
    if process.python:
        try:
            pythons = memory.read_threads(pid, process.python, ids)
        except (OSError, memory.Unreadable):
            return []
    return [
        Thread(thread, stack, msgspec.convert(current_wait(pid, thread), Wait | None), handling=handling)
        for thread in ids
        for stack, handling in [pythons.get(thread, ((), None))]
    ]


def _ask(process: Process, folder: Path, patience: float) -> list[Thread]:
    asked_at = time.monotonic()
    if _TGKILL and _syscall(_TGKILL, process.pid, process.listener, ASK_SIGNAL) == 0:
        while time.monotonic() < asked_at + patience:
            time.sleep(0.005)
            with suppress(OSError):
                answer = msgspec.json.decode((folder / THREADS.format(process.pid)).read_bytes(), type=Answer)
                if answer.time >= asked_at:
                    return list(answer.threads)
    return []


def _name_of(pid: int, thread: int) -> str:
    state = probe.state_of(pid, f"/task/{thread}")
    return state.name if state else ""
