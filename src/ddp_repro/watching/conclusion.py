"""Turns what is known about the processes into an outcome: who is which rank, and who is at fault."""

import re
import signal
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from ..launching.launchers import Launch
from ..outcomes.model import Cause, Error, Outcome, Rank, Stack, Status
from .processes import Process
from .stuck import absent_from

_LOST_PEER = re.compile(
    r"Connection (closed|reset) by (remote )?peer|Connection was likely closed|Connection refused|Broken pipe"
    r"|Socket closed|remote process exited|connectFullMesh failed",
    re.IGNORECASE,
)
_RELAYED = {"ProcessRaisedException", "ProcessExitedException", "ChildFailedError"}
_ABORT_NOTE = (
    "aborted while Python shut down, after the script had ended; destroy_process_group() avoids that"
)


class Ending(NamedTuple):
    how: Literal["ended", "stuck", "cut_short"]
    time: float


def conclude(
    everyone: Iterable[Process],
    launches: Sequence[Launch],
    nodes: Sequence[int] | None,
    ending: Ending,
    started: float,
) -> Outcome:
    processes = list(everyone)
    numbers = _numbers(processes, launches)
    launching = [process for process in processes if _only_launches(process, launches, numbers)]
    by_number = defaultdict(list)
    for process in processes:
        if process not in launching:
            by_number[numbers[process]].append(process)
    ranks = tuple(_rank(number, by_number[number], ending, started) for number in sorted(by_number))
    launchers = tuple(_rank(numbers[process], [process], ending, started) for process in launching)
    # torchrun exits with 1 over an abort that has no bearing on the script.
    excused = any(process.aborted_in_shutdown for process in processes) and not launches[0].is_rank
    cause = first_failure(ranks, () if excused else launchers)
    status: Status = "failed" if cause else _unfinished(ending) if ending.how != "ended" else "passed"
    if status == "passed" and (cause := _not_one_group(ranks, nodes)):
        status = "failed"
    awaited = {
        rank for p in processes if p.at_meeting and p.meeting for rank in absent_from(p.meeting, processes)
    }
    return Outcome(
        status=status,
        seconds=round(ending.time - started, 3),
        cause=cause,
        ranks=ranks,
        launchers=launchers,
        missing=tuple(sorted(awaited - by_number.keys())),
    )


def _numbers(processes: Sequence[Process], launches: Sequence[Launch]) -> dict[Process, int]:
    """The rank that each process told torch; or its place in the layout, if two nodes claim the same."""

    def place(process: Process) -> int:
        if process.given_rank is not None:
            return process.given_rank
        first = launches[process.launch or 0].first_rank
        if process.local_rank is None and not process.is_root:
            return first if process.claimed_rank is None else process.claimed_rank
        return first + (process.local_rank or 0)

    claimed = {p: place(p) if p.claimed_rank is None else p.claimed_rank for p in processes}
    owners = {(number, process.launch) for process, number in claimed.items()}
    if len(owners) == len(set(claimed.values())):
        return claimed
    return {process: place(process) for process in processes}


def _only_launches(process: Process, launches: Sequence[Launch], numbers: dict[Process, int]) -> bool:
    if not process.is_root or process.is_rank:
        return False
    replaced = any(other.is_rank and number == numbers[process] for other, number in numbers.items())
    return replaced or not launches[process.launch or 0].is_rank


def _rank(number: int, processes: Sequence[Process], ending: Ending, started: float) -> Rank:
    """With ddp_spawn, several processes are this rank in turn: the most telling one speaks for it."""
    process = max(reversed(processes), key=lambda p: (p.failed, p.ended_at is None))
    code, error = process.exit_code, _error(process) if process.failed else None
    done = process.ended_at is not None or process.returned or ending.how == "ended"
    when = process.error_at if error and error is (process.raised or process.swallowed) else process.ended_at
    stack, *others = (error.stack,) if error else ((),) if done else _stacks(process)
    return Rank(
        rank=number,
        status="failed" if error else "passed" if done else _unfinished(ending),
        world_size=process.world_size,
        backend=process.backend,
        versions=process.versions,
        error=_unwrapped(error),
        echo=error is not None and _is_echo(process, error, when or ending.time),
        exit_code=code if code is not None and code >= 0 else None,
        signal=_signal_name(-code) if code is not None and code < 0 else None,
        killed_by=process.signalled_by if code == -process.signal else None,
        seconds=None if when is None else round(when - started, 4),
        stack=stack,
        other_threads=tuple(others),
        note=_note(process),
        output="".join(each.output for each in processes),
        warm=process.warm,
        pickled_value=process.value,
    )


def _note(process: Process) -> str | None:
    if process.aborted_in_shutdown:
        return _ABORT_NOTE
    return "stopped by a signal" if process.stopped else None


def _unfinished(ending: Ending) -> Status:
    return "hung" if ending.how == "stuck" else "timed_out"


def _stacks(process: Process) -> Sequence[Stack]:
    """The main thread's first."""
    if process.answer:
        threads = sorted(process.answer.threads, key=lambda thread: thread.id != process.pid)
        return [threads[0].stack, *(thread.stack for thread in threads[1:] if thread.stack)]
    if process.at_meeting and process.meeting:
        return process.meeting.stacks
    return [process.dumped_stack]


def _error(process: Process) -> Error:
    code = process.exit_code
    if process.raised:
        return process.raised
    if process.swallowed and (code is None or code > 0 or process.finished_cleanly is False):
        return process.swallowed
    if code is None:
        return Error("UnknownExit", "ended before its script did, and its parent kept the reason")
    if code > 0:
        return Error("SystemExit", f"exited with code {code}")
    sender = process.signalled_by if process.signal == -code else None
    message = f"killed by {_signal_name(-code)}" + (
        f", sent from {sender.file}:{sender.line}" if sender else ""
    )
    return Error(_signal_name(-code), message, stack=process.dumped_stack)


def _unwrapped(error: Error | None) -> Error | None:
    """Lightning 1.x hides a lone rank's exception inside one of its own."""
    return error.after if error and error.type == "DeadlockDetectedException" and error.after else error


def _signal_name(number: int) -> str:
    return next((member.name for member in signal.Signals if member == number), f"signal {number}")


def _is_echo(process: Process, error: Error, when: float) -> bool:
    error = _unwrapped(error) or error
    lost_peer = "RuntimeError" in (error.type, *error.bases) and _LOST_PEER.search(error.message)
    told_to_end = (
        process.ended_by_launcher and process.signalled_at is not None and process.signalled_at <= when
    )
    return bool(lost_peer or told_to_end or error.type in _RELAYED)


def first_failure(ranks: Sequence[Rank], launchers: Sequence[Rank]) -> Cause | None:
    failures = [
        (
            (rank.echo, number is None, rank.seconds or 0.0),
            Cause(number, error.type, error.message, error.stack),
        )
        for number, rank in [*((rank.rank, rank) for rank in ranks), *((None, rank) for rank in launchers)]
        if (error := rank.error)
    ]
    return min(failures, key=lambda failure: failure[0])[1] if failures else None


def _not_one_group(ranks: Sequence[Rank], nodes: Sequence[int] | None) -> Cause | None:
    expected = sum(nodes or ())
    if expected < 2 or not any("torch" in rank.versions for rank in ranks):
        return None
    if len(ranks) == expected and all(rank.world_size == expected for rank in ranks):
        return None
    sizes = sorted({f"world size {rank.world_size}" if rank.world_size else "no group" for rank in ranks})
    found = f"{len(ranks)} ran, with {' or '.join(sizes)}"
    return Cause(None, "NotOneGroup", f"the layout has {expected} ranks in one process group, but {found}")
