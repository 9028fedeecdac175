"""The stuck-or-slow rule, as functions of data.

Start from the ranks and what launched them, and add each process that could wake one of their threads.
The job is stuck when every thread of these has a role that cannot end the wait, and each kept to its role
for a while. Anything that is not understood has no role, and leaves the job to its deadline.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum, auto
from itertools import zip_longest
from typing import NamedTuple

from ..inrank.ddp_inrank.observing import cuda
from ..outcomes.model import Frame, Stack
from .events import Meeting, Thread, Wait
from .process import Process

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
    LOOPING = auto()
    """A library's thread that naps again and again, while none of the job's code waits for it."""
    IDLE = auto()
    """May wake, but not to release a rank."""
    SUPERVISING = auto()
    """Idle until a rank dies."""


class Activity(NamedTuple):
    asleep: bool
    cpu_seconds: float
    runs: int


class Wakers(NamedTuple):
    """Who, besides the threads of its own process, could end a wait."""

    pids: frozenset[int] = frozenset()
    by_store: bool = False


class Standing(NamedTuple):
    roles: dict[int, Role]
    """By thread id."""
    awaits: frozenset[int]
    """The processes that could wake one of these threads."""


class Moment(NamedTuple):
    now: float
    horizon: float
    """A timeout that is fewer seconds away counts as getting somewhere."""
    ranks: Collection[Process]
    everyone: frozenset[int]
    wakers: Callable[[int, Wait], Wakers | None]


# Threads that wake by the clock, for which no rule serves. Each is the end of a file's path, a function in
# it, and the function that it is calling, if any.
_HELPERS = {
    ("launchers/subprocess_script.py", "run", None): Role.SUPERVISING,
    ("tqdm/_monitor.py", "run", "wait"): Role.IDLE,
    ("rich/live.py", "run", "wait"): Role.IDLE,
    ("progress/rich_progress.py", "run", None): Role.IDLE,
    ("data/_utils/worker.py", "_worker_loop", "get"): Role.IDLE,
    ("data/_utils/pin_memory.py", "do_one_step", "get"): Role.IDLE,
    ("multiprocessing/forkserver.py", "main", "select"): Role.IDLE,
    ("multiprocessing/managers.py", "serve_forever", "wait"): Role.IDLE,
    ("event_file_writer.py", "_run", "get"): Role.IDLE,
    ("event_file_writer.py", "run", "get"): Role.IDLE,
}
_MEMORY_TRIMMER = "jemalloc_bg_thd"  # comes with pyarrow
_AGENT = "elastic/agent/server/api.py"
_PACKAGE = re.compile(r"-packages/([^/]+)")


def standing(process: Process, moment: Moment) -> Standing | None:
    """None if the process may still get somewhere by itself, or with help from outside the job."""
    threads = process.threads
    # With a context, a GPU may be at work while every thread sleeps.
    has_context = any(cuda.kind_by_name(thread.name) == "context" for thread in threads)
    if not threads or process.stopped or process.uses_nccl or has_context:
        return None
    main = threads[0]
    if _is_waiting_agent(main.stack):
        return Standing({main.id: Role.SUPERVISING}, frozenset())
    if process.handles_signals and _could_await_a_signal(main, process):
        return None
    of_libraries = {thread.id for thread in threads[1:] if _is_of_a_library(thread.stack, main.stack)}
    others = [thread for thread in threads if thread.id not in of_libraries and _runs_job_code(thread, main)]
    if not all(_waits_for_a_peer(thread, process) for thread in others):
        of_libraries.clear()  # one of them may be working for the thread that waits
    roles, awaits = {}, set[int]()
    for thread in threads:
        found = _role(thread, process, moment, is_aside=thread.id in of_libraries)
        if found is None:
            return None
        roles[thread.id] = found[0]
        awaits |= found[1]
    return Standing(roles, frozenset(awaits))


def absent_from(meeting: Meeting, everyone: Iterable[Process]) -> set[int]:
    meetings = (process.meeting for process in everyone if process.meeting)
    came = {other.rank for other in meetings if other.port == meeting.port}
    return set() if meeting.rank is None else {rank for rank in range(meeting.world_size) if rank not in came}


def _role(
    thread: Thread, process: Process, moment: Moment, is_aside: bool
) -> tuple[Role, frozenset[int]] | None:
    nobody, wait = frozenset[int](), thread.wait
    if helper := _helper_role(thread):
        return helper, nobody
    if thread.id in process.creating:
        role = _role_in_rendezvous(thread, process, moment)
        return role and (role, moment.everyone)
    if wait is None:
        return None
    is_distant = wait.seconds is None or wait.seconds > moment.horizon
    if process.is_torchs(thread.id) and not thread.stack:
        if wait.on == "epoll" or (is_distant and wait.on in ("poll", "transfer")):  # not a DNS lookup
            return Role.LISTENING, nobody
        return (Role.PARKED, nobody) if is_distant and wait.on == "lock" else None
    if wait.on == "file":
        return (Role.PARKED, nobody) if process.returned else None
    if is_aside and (wait.on == "sleep" or (wait.on == "lock" and wait.seconds is not None)):
        return Role.LOOPING, nobody
    wakers = moment.wakers(process.pid, wait) if is_distant else None
    if wakers is None or (wakers.by_store and wait.on == "transfer"):  # its timeout cannot be seen
        return None
    # Tells the group's long timeout from a long nap such as `Event.wait(3600)`.
    if wait.seconds is not None and not (wakers.by_store or _waits_for_a_peer(thread, process)):
        return None
    return Role.PARKED, nobody if is_aside else wakers.pids


def _role_in_rendezvous(thread: Thread, process: Process, moment: Moment) -> Role | None:
    late, expires, wait = moment.now + moment.horizon, process.creating[thread.id][-1].expires, thread.wait
    meeting = process.meeting if process.at_meeting else None
    if meeting and meeting.expires > late and absent_from(meeting, moment.ranks):
        return Role.IDLE  # whatever it does, it waits for a rank that has not come
    if expires is not None and expires <= late:
        return None
    if thread.stack and thread.stack[-1].function == "_store_based_barrier":
        return Role.POLLING
    is_distant = wait and (wait.seconds is None or wait.seconds > moment.horizon)
    return Role.PARKED if wait and is_distant and wait.on in ("lock", "poll", "transfer") else None


def _helper_role(thread: Thread) -> Role | None:
    if not thread.stack and (thread.name == _MEMORY_TRIMMER or cuda.kind_by_name(thread.name) == "driver"):
        return Role.IDLE
    for frame, callee in zip_longest(thread.stack, thread.stack[1:]):
        for (file, function, calling), role in _HELPERS.items():
            if (frame.function, callee and callee.function) == (function, calling) and frame.file.endswith(
                file
            ):
                return role
    return None


def _is_waiting_agent(stack: Stack) -> bool:
    """torchrun's other threads only keep its rendezvous alive, and pass output on."""
    calls = [frame.function for frame in stack if frame.file.endswith(_AGENT)]
    return calls[-1:] in (["_invoke_run"], ["_exit_barrier"])


def _could_await_a_signal(main: Thread, process: Process) -> bool:
    """Python runs a handler only in the main thread, and not while that is inside a collective."""
    joins = any(frame.function == "join" and "/multiprocessing/" in frame.file for frame in main.stack)
    is_for_others = main.id in process.creating or (main.wait and main.wait.on in ("child", "file"))
    return not (joins or is_for_others or _waits_for_a_peer(main, process) or _helper_role(main))


def _waits_for_a_peer(thread: Thread, process: Process) -> bool:
    if not thread.stack or process.backend is None:
        return False
    innermost = thread.stack[-1]
    return "/torch/" in innermost.file or (not innermost.in_library and ".wait(" in innermost.source)


def _runs_job_code(thread: Thread, main: Thread) -> bool:
    return thread is main or any(_is_job_code(frame, main.stack) for frame in thread.stack)


def _is_job_code(frame: Frame, main: Stack) -> bool:
    """The job may itself be an installed package: then the main thread is in it too."""
    package = _PACKAGE.search(frame.file)
    return not frame.in_library and (not package or any(f"{package[0]}/" in each.file for each in main))


def _is_of_a_library(stack: Stack, main: Stack) -> bool:
    """Not of the standard library alone, whose threads call the job back; nor of torch.distributed."""
    if any(_is_job_code(frame, main) or "/torch/distributed/" in frame.file for frame in stack):
        return False
    return any(_PACKAGE.search(frame.file) for frame in stack)


def stood_still(
    expected: Mapping[int, Role], before: Mapping[int, Activity], after: Mapping[int, Activity]
) -> bool | None:
    """Whether each thread kept to its role between two looks; None if a later look may tell."""
    if not expected.keys() <= before.keys() & after.keys():
        return False
    settled = True
    for thread, role in expected.items():
        runs = after[thread].runs - before[thread].runs
        cpu_seconds = after[thread].cpu_seconds - before[thread].cpu_seconds
        if role is Role.PARKED and (runs or not (before[thread].asleep and after[thread].asleep)):
            return False
        if role is Role.LISTENING and cpu_seconds > runs * _LONGEST_IDLE_WAKE:
            return False
        if role is Role.LOOPING:  # a first nap may be a timer, which acts when it ends
            settled &= runs > 1 and after[thread].asleep
        if role is Role.LISTENING or (role is Role.POLLING and runs < _FEWEST_POLLS):
            # New torch blocks in the store barrier, where old torch polls.
            settled &= after[thread].asleep and (
                role is Role.LISTENING or (not runs and before[thread].asleep)
            )
    return settled or None
