"""The stuck-or-slow rule, as functions of data.

A job is stuck when every thread of every process has a role that cannot end the wait, and each kept to
its role for a while. Anything that is not understood has no role, and leaves the job to its deadline.
"""

from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto
from itertools import zip_longest
from typing import NamedTuple

from ..outcomes.model import Stack
from .events import Meeting, Thread
from .processes import Process

# An idle gloo thread spends some 30 microseconds on each of its 100 wake-ups a second.
_LONGEST_IDLE_WAKE = 300e-6
_FEWEST_POLLS = 10


class Role(Enum):
    PARKED = auto()
    """Only another thread of the job can wake it."""
    LISTENING = auto()
    """One of torch's network threads."""
    POLLING = auto()
    """Asks the store, again and again, whether the other ranks have come."""
    IDLE = auto()
    """May wake, but not to release a rank."""
    SUPERVISING = auto()
    """Idle until a rank dies."""


class Activity(NamedTuple):
    asleep: bool
    cpu_seconds: float
    runs: int


# The end of a file's path, a function in it, and the function that it is calling, if any.
_HELPERS = {
    ("launchers/subprocess_script.py", "run", None): Role.SUPERVISING,
    ("elastic/agent/server/api.py", "_invoke_run", None): Role.SUPERVISING,
    ("tqdm/_monitor.py", "run", "wait"): Role.IDLE,
    ("rich/live.py", "run", "wait"): Role.IDLE,
    ("progress/rich_progress.py", "run", None): Role.IDLE,
    ("data/_utils/worker.py", "_worker_loop", "get"): Role.IDLE,
    ("multiprocessing/resource_tracker.py", "main", None): Role.IDLE,
    ("multiprocessing/resource_sharer.py", "_serve", "accept"): Role.IDLE,
    ("multiprocessing/forkserver.py", "main", "select"): Role.IDLE,
    ("event_file_writer.py", "_run", "get"): Role.IDLE,
    ("event_file_writer.py", "run", "get"): Role.IDLE,
}


def roles(
    process: Process, everyone: Collection[Process], now: float, horizon: float
) -> dict[int, Role] | None:
    """Each thread's role, by id, or None if the process may still get somewhere.

    A timeout that is less than `horizon` seconds away counts as getting somewhere. An empty result
    says that the process is held whatever its threads do.
    """
    if process.stopped or process.uses_nccl:
        return None
    meeting = process.meeting if process.at_meeting else None
    in_vain = meeting is not None and meeting.expires > now + horizon and bool(absent_from(meeting, everyone))
    if process.answer is None:
        # Old torch holds the GIL at the rendezvous, so the threads are as they were on arrival.
        held = meeting and in_vain and not meeting.has_alarm and all(map(_helper_role, meeting.stacks[1:]))
        return {} if held else None
    if process.answer.has_alarm:
        return None
    found = {process.listener or 0: Role.IDLE}
    for thread in process.answer.threads:
        role = Role.IDLE if in_vain and thread.creates_group else _role(thread, process, now, horizon)
        if role is None:
            return None
        found[thread.id] = role
    return found


def absent_from(meeting: Meeting, everyone: Iterable[Process]) -> set[int]:
    meetings = (process.meeting for process in everyone if process.meeting)
    came = {other.rank for other in meetings if other.port == meeting.port}
    return set() if meeting.rank is None else {rank for rank in range(meeting.world_size) if rank not in came}


def _role(thread: Thread, process: Process, now: float, horizon: float) -> Role | None:
    if helper := _helper_role(thread.stack):
        return helper
    if thread.of_cuda:  # with a context, a GPU may be at work while every thread sleeps
        return Role.IDLE if thread.of_cuda == "driver" else None
    if thread.creates_group:
        if thread.group_expires is not None and thread.group_expires <= now + horizon:
            return None
        if thread.stack and thread.stack[-1].function == "_store_based_barrier":
            return Role.POLLING
    wait = thread.wait
    if wait is None or (wait.seconds is not None and wait.seconds <= horizon):
        return None
    match wait.on:
        case "lock" if wait.seconds is None or thread.of_torch or _waits_for_a_peer(thread.stack, process):
            return Role.PARKED
        case "socket" if thread.creates_group or (wait.seconds is None and _joins_its_ranks(thread.stack)):
            return Role.PARKED
        case "socket" | "epoll" if thread.of_torch and not thread.stack:
            return Role.LISTENING
        case "child":
            return Role.PARKED
        case "file" if process.returned:
            return Role.PARKED
    return None


def _helper_role(stack: Stack) -> Role | None:
    for frame, callee in zip_longest(stack, stack[1:]):
        for (file, function, calling), role in _HELPERS.items():
            if (frame.function, callee and callee.function) == (function, calling) and frame.file.endswith(
                file
            ):
                return role
    return None


def _waits_for_a_peer(stack: Stack, process: Process) -> bool:
    """Tells the group's long timeout from a long nap such as `Event.wait(3600)`."""
    if not stack or process.backend is None:
        return False
    innermost = stack[-1]
    return "/torch/" in innermost.file or (not innermost.in_library and ".wait(" in innermost.source)


def _joins_its_ranks(stack: Stack) -> bool:
    return any(
        frame.function == "join" and frame.file.endswith("torch/multiprocessing/spawn.py") for frame in stack
    )


def stood_still(
    expected: Mapping[int, Role], before: Mapping[int, Activity], after: Mapping[int, Activity]
) -> bool | None:
    """Whether each thread kept to its role between two looks; None if a later look may tell."""
    if before.keys() != after.keys() or not expected.keys() <= after.keys():
        return False
    settled = True
    for thread, role in expected.items():
        runs = after[thread].runs - before[thread].runs
        cpu_seconds = after[thread].cpu_seconds - before[thread].cpu_seconds
        if role is Role.PARKED and (runs or not (before[thread].asleep and after[thread].asleep)):
            return False
        if role is Role.LISTENING and cpu_seconds > runs * _LONGEST_IDLE_WAKE:
            return False
        if role is Role.LISTENING or (role is Role.POLLING and runs < _FEWEST_POLLS):
            # New torch blocks in the store barrier, where old torch polls.
            settled &= after[thread].asleep and (
                role is Role.LISTENING or (not runs and before[thread].asleep)
            )
    return settled or None
