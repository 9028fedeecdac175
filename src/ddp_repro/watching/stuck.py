"""The stuck-or-slow rule, as functions of data.

Start from the ranks and what launched them, and add each process that could wake one of their threads.
The job is stuck when every thread of these has a role that cannot end the wait, and each kept to its role
for a while. Anything that is not understood has no role, and leaves the job to its deadline.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from ..inrank.ddp_inrank.observing import cuda
from ..outcomes.model import Stack, is_nccl
from .events import Arrival, Thread, Wait
from .process import Process
from .roles import (
    Role,
    helper_role,
    is_fork_server,
    is_gloo_loop,
    is_waiting_agent,
    threads_aside,
    waits_for_a_peer,
)

# An idle gloo thread spends some 30 microseconds on each of its 100 wake-ups a second.
_LONGEST_IDLE_WAKE = 300e-6
_FEWEST_POLLS = 10


class Activity(NamedTuple):
    asleep: bool
    cpu_seconds: float
    runs: int


class Wakers(NamedTuple):
    """Who, besides the threads of its own process, could end a wait."""

    pids: frozenset[int] = frozenset()
    by_socket: bool = False
    by_store: bool = False


class Waiting(NamedTuple):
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
    wakers: Callable[[int, Wait, Stack], Wakers | None]

    def is_distant(self, wait: Wait) -> bool:
        """Whether it has no timeout, or one beyond the horizon."""
        return wait.seconds is None or wait.seconds > self.horizon


def how_it_waits(process: Process, moment: Moment) -> Waiting | None:
    """None if the process may still get somewhere by itself, or with help from outside the job."""
    threads = process.threads
    # With a context, a GPU may be at work while every thread sleeps.
    has_context = any(cuda.kind_by_name(thread.name) == "context" for thread in threads)
    if not threads or process.stopped or is_nccl(process.backend) or has_context:
        return None
    main = threads[0]
    launches = not process.is_rank and any(
        rank.descends_from(process) for rank in moment.ranks if rank.ended_at is None
    )
    if is_waiting_agent(main.stack, launches):
        return Waiting({main.id: Role.SUPERVISING}, frozenset())
    is_deaf = launches or _ignores_signals(main, process)
    if not is_deaf and (process.handles_signals or (main.wait and main.wait.on == "signal")):
        return None
    aside = threads_aside(process)
    # A signal could end its wait, and any process could send one.
    roles, awaits = {}, set(() if is_deaf or not (process.is_rank or process.is_root) else moment.everyone)
    for thread in threads:
        if launches and not process.is_python and thread.wait:  # as `uv run` does
            if thread.wait.on == "lock" and thread is not main:
                continue  # a spare worker, which leaves after a while
            if thread.wait.on == "epoll":
                thread = replace(thread, wait=Wait("child", thread.wait.seconds))
        found = _role(thread, process, moment, is_aside=thread.id in aside)
        if found is None:
            return None
        roles[thread.id] = found[0]
        awaits |= found[1]
    return Waiting(roles, frozenset(awaits))


def absent_from(arrival: Arrival, everyone: Iterable[Process]) -> set[int]:
    arrivals = (process.arrival for process in everyone if process.arrival)
    came = {other.rank for other in arrivals if other.port == arrival.port}
    return set() if arrival.rank is None else {rank for rank in range(arrival.world_size) if rank not in came}


def _role(
    thread: Thread, process: Process, moment: Moment, is_aside: bool
) -> tuple[Role, frozenset[int]] | None:
    nobody, wait = frozenset[int](), thread.wait
    if helper := helper_role(thread):
        # A fork server passes its children's exits on.
        return helper, moment.everyone if is_fork_server(thread) else nobody
    if thread.id in process.creating:
        role = _role_in_rendezvous(thread, process, moment)
        return role and (role, moment.everyone)
    if wait is None:  # a network thread is awake a hundred times a second
        return (Role.LISTENING, nobody) if is_gloo_loop(thread, process) else None
    is_distant = moment.is_distant(wait)
    if process.is_torchs(thread.id) and not thread.stack:
        if wait.on == "epoll" or (is_distant and wait.on in ("poll", "transfer")):  # not a DNS lookup
            return Role.LISTENING, nobody
        return (Role.PARKED, nobody) if is_distant and wait.on == "lock" else None
    if wait.on == "file":
        return (Role.PARKED, nobody) if process.returned else None
    if is_aside and (wait.on == "sleep" or (wait.on == "lock" and wait.seconds is not None)):
        return Role.LOOPING, nobody
    wakers = moment.wakers(process.pid, wait, thread.stack) if is_distant else None
    if wakers is None:
        return None
    # A socket may have a timeout of its own, which cannot be seen. multiprocessing sets none.
    in_multiprocessing = any("/multiprocessing/" in frame.file for frame in thread.stack[-2:])
    if wakers.by_socket and wait.on == "transfer" and not in_multiprocessing:
        return None
    # Tells the group's long timeout from a long nap such as `Event.wait(3600)`.
    if wait.seconds is not None and not (wakers.by_store or waits_for_a_peer(thread, process)):
        return None
    return Role.PARKED, nobody if is_aside else wakers.pids


def _role_in_rendezvous(thread: Thread, process: Process, moment: Moment) -> Role | None:
    late, expires, wait = moment.now + moment.horizon, process.creating[thread.id][-1].expires, thread.wait
    arrival = process.arrival if process.at_rendezvous else None
    if arrival and arrival.expires > late and absent_from(arrival, moment.ranks):
        return Role.IDLE  # whatever it does, it waits for a rank that has not come
    if expires is not None and expires <= late:
        return None
    if thread.stack and thread.stack[-1].function == "_store_based_barrier":
        return Role.POLLING
    return (
        Role.PARKED if wait and moment.is_distant(wait) and wait.on in ("lock", "poll", "transfer") else None
    )


def _ignores_signals(main: Thread, process: Process) -> bool:
    """Python runs a handler only in the main thread, and not while that is inside a collective."""
    has_returned = process.returned and main.wait is not None and main.wait.on == "file"
    return (
        has_returned
        or main.id in process.creating
        or waits_for_a_peer(main, process)
        or bool(helper_role(main))
    )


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
