"""Finds where each thread of a process is: from outside, or else by asking the process."""

import ctypes
import os
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..inrank.ddp_inrank import THREADS, UNREADABLE
from ..inrank.ddp_inrank.observing.listener import ASK_SIGNAL
from ..inrank.ddp_inrank.observing.waits import current_wait
from . import memory, probe
from .events import Answer, Thread, Wait
from .process import Process

_TGKILL = {"x86_64": 234, "aarch64": 131}.get(os.uname().machine)
_syscall = ctypes.CDLL(None).syscall


@cache
def can_read_children() -> bool:
    """It takes ptrace rights, which some machines give to nobody."""
    with (
        suppress(OSError),
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as child,
    ):
        os.close(os.open(f"/proc/{child.pid}/mem", os.O_RDONLY))
        return True
    return False


def reading_variables() -> dict[str, str]:
    return {} if can_read_children() else {UNREADABLE: "1"}


def threads_of(pid: int, process: Process | None, folder: Path, patience: float) -> tuple[Thread, ...]:
    """The main thread first; nothing if the process cannot be seen. It is also kept in `process`."""
    found = _ask(process, folder, patience) if process and process.listener else _read(pid, process)
    named = (replace(thread, name=_name_of(pid, thread.id)) for thread in found)
    threads = tuple(sorted(named, key=lambda thread: thread.id != pid))
    if process:
        process.threads = threads
    return threads


def _read(pid: int, process: Process | None) -> list[Thread]:
    ids, pythons = probe.thread_ids(pid), {}
    if process and process.python:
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
