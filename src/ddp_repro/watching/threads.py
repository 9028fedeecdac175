"""Finds where each thread of a process is: from outside, or else by asking the process."""

import ctypes
import os
import time
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..inrank.ddp_inrank import THREADS
from ..inrank.ddp_inrank.observing.listener import ASK_SIGNAL
from ..inrank.ddp_inrank.observing.waits import current_wait
from ..outcomes.model import Stack
from ..outcomes.stacks import waits_for_a_worker
from . import memory, probe
from .events import Answer, Thread, Wait
from .process import Process
from .processes import Processes
from .roles import helper_role

_TGKILL = {"x86_64": 234, "aarch64": 131}.get(os.uname().machine)
_syscall = ctypes.CDLL(None).syscall


def look_at_everyone(processes: Processes, folder: Path, patience: float) -> None:
    """Also at the busy workers of a process that waits for a batch."""
    for process in processes.running():
        look_at_threads(process, folder, patience)
        look_at_workers(process, processes, folder, patience)


def look_at_workers(process: Process, processes: Processes, folder: Path, patience: float) -> None:
    is_waiting = any(waits_for_a_worker(thread.stack) for thread in process.threads[:1])
    workers = processes.workers_of(process) if is_waiting else []
    for worker in workers:
        look_at_threads(worker, folder, patience)
    mains = (worker.threads[0] for worker in workers if worker.threads)
    process.workers = tuple(_from_worker_loop(main.stack) for main in mains if not helper_role(main))


def _from_worker_loop(stack: Stack) -> Stack:
    """A forked worker has its parent's frames beneath its own."""
    return tuple(dropwhile(lambda frame: frame.function != "_worker_loop", stack))


def look_at_threads(process: Process, folder: Path, patience: float) -> None:
    """Sets `process.threads`: the main thread first, and nothing if the process cannot be seen."""
    found = _ask(process, folder, patience) if process.listener else _read(process)
    named = (replace(thread, name=_name_of(process.pid, thread.id)) for thread in found)
    process.threads = tuple(sorted(named, key=lambda thread: thread.id != process.pid))
    if process.threads and process.threads[0].stack:
        process.last_seen, process.last_seen_at = process.threads[0].stack, time.monotonic()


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
    state = probe.state_of(pid, thread)
    return state.name if state else ""
