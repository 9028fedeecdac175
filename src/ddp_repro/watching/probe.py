"""Looks at a job from outside: what /proc shows any user, and the answers of the ranks' own threads."""

import ctypes
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from ..inrank.ddp_inrank import THREADS
from ..inrank.ddp_inrank.observing.threads import ASK_SIGNAL
from .events import Answer
from .processes import Process
from .stuck import Activity

_TGKILL = {"x86_64": 234, "aarch64": 131}.get(os.uname().machine)
_syscall = ctypes.CDLL(None).syscall
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_ESTABLISHED, _ZERO_WINDOW_PROBE = "01", "04"


class State(NamedTuple):
    name: str
    letter: str
    parent: int
    cpu_seconds: float
    threads: int
    wait_status: int

    @property
    def dead(self) -> bool:
        # A main thread that has left its other threads behind shows as a zombie too.
        return self.letter in "ZX" and self.threads <= 1


def state_of(pid: int, task: str = "") -> State | None:
    try:
        with open(f"/proc/{pid}{task}/stat", "rb", buffering=0) as file:
            head, _, tail = file.read(2048).rpartition(b")")
    except OSError:
        return None
    fields = tail.split()
    cpu = (int(fields[11]) + int(fields[12])) / _TICKS_PER_SECOND
    name = os.fsdecode(head.partition(b"(")[2])
    return State(name, fields[0].decode(), int(fields[1]), cpu, int(fields[17]), int(fields[49]))


def living_descendants(roots: Iterable[int]) -> dict[int, State]:
    children = defaultdict(list)
    for pid in psutil.pids():
        if state := state_of(pid):
            children[state.parent].append((pid, state))
    found = [child for root in set(roots) for child in children[root]]
    for pid, _ in found:
        found += children.pop(pid, [])
    return {pid: state for pid, state in found if not state.dead}


def activity_of(pids: Iterable[int]) -> dict[int, Activity] | None:
    """By thread id; None if a thread ended meanwhile, or the kernel does not count."""
    threads = {}
    try:
        for pid in pids:
            for thread in os.listdir(f"/proc/{pid}/task"):
                state = state_of(pid, f"/task/{thread}")
                with open(f"/proc/{pid}/task/{thread}/schedstat", "rb", buffering=0) as file:
                    nanoseconds, _, runs = map(int, file.read(256).split())
                if state is None or runs == 0:
                    return None
                threads[int(thread)] = Activity(state.letter == "S", nanoseconds / 1e9, runs)
    except OSError:
        return None
    return threads


def has_stalled_transfer(pids: Collection[int]) -> bool:
    """Whether the kernel is still trying to deliver bytes on a TCP connection of these processes."""
    try:
        links = {os.readlink(fd.path) for pid in pids for fd in os.scandir(f"/proc/{pid}/fd")}
        tables = Path(f"/proc/{min(pids)}/net").glob("tcp*")
        rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    except OSError:
        return True
    return any(
        state == _ESTABLISHED
        and (timer.startswith(_ZERO_WINDOW_PROBE) or int(retransmits, 16))
        and f"socket:[{inode}]" in links
        for _, _, _, state, _, timer, retransmits, _, _, inode, *_ in rows
    )


def signal_listener(process: Process, number: int) -> bool:
    return (
        bool(process.listener and _TGKILL) and _syscall(_TGKILL, process.pid, process.listener, number) == 0
    )


def ask(folder: Path, processes: Collection[Process], patience: float) -> None:
    """Set each process's `answer`, to None if it gives none in time."""
    asked_at = time.monotonic()
    for process in processes:
        process.answer = None
    waiting = [process for process in processes if signal_listener(process, ASK_SIGNAL)]
    while waiting and time.monotonic() < asked_at + patience:
        time.sleep(0.005)
        for process in list(waiting):
            with suppress(OSError):
                answer = msgspec.json.decode((folder / THREADS.format(process.pid)).read_bytes(), type=Answer)
                if answer.time >= asked_at:
                    process.answer = answer
                    process.versions.update(answer.versions)
                    waiting.remove(process)
