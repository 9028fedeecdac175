"""Looks at a job from outside: what /proc shows any user."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import psutil

from .stuck import Activity

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class State(NamedTuple):
    name: str
    letter: str
    parent: int
    cpu_seconds: float
    threads: int
    wait_status: int
    born: int
    """In clock ticks."""

    @property
    def dead(self) -> bool:
        # A main thread that has left its other threads behind shows as a zombie too.
        return self.letter in "ZX" and self.threads <= 1


def state_of(pid: int, thread: int | None = None) -> State | None:
    task = "" if thread is None else f"/task/{thread}"
    try:
        with open(f"/proc/{pid}{task}/stat", "rb", buffering=0) as file:
            head, _, tail = file.read(2048).rpartition(b")")
    except OSError:
        return None
    fields = tail.split()
    cpu = (int(fields[11]) + int(fields[12])) / _TICKS_PER_SECOND
    name = os.fsdecode(head.partition(b"(")[2])
    return State(
        name, fields[0].decode(), int(fields[1]), cpu, int(fields[17]), int(fields[49]), int(fields[19])
    )


def living_descendants(roots: Iterable[int]) -> dict[int, State]:
    children = defaultdict(list)
    for pid in psutil.pids():
        if state := state_of(pid):
            children[state.parent].append((pid, state))
    found = [child for root in set(roots) for child in children[root]]
    for pid, _ in found:
        found += children.pop(pid, [])
    return {pid: state for pid, state in found if not state.dead}


def activity_of(pids: Iterable[int]) -> dict[int, Activity]:
    """By thread id. Leaves out a thread that ended meanwhile, and all if the kernel does not count."""
    threads = {}
    for pid in pids:
        for thread in thread_ids(pid):
            state = state_of(pid, thread)
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/schedstat", "rb", buffering=0) as file:
                nanoseconds, _, runs = map(int, file.read(256).split())
                if state and runs:
                    threads[thread] = Activity(state.letter == "S", nanoseconds / 1e9, runs)
    return threads


def thread_ids(pid: int) -> list[int]:
    with suppress(OSError):
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    return []
