"""Turns what is known about the processes into an outcome: who is which rank, and how each one fared."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..launching.launchers import Command
from ..outcomes.blame import find_cause, is_echo, root_of
from ..outcomes.handlers import is_held_up
from ..outcomes.model import Cause, Error, Leaving, Outcome, Rank, Status
from ..outcomes.phrases import first_line
from ..outcomes.report import PrintableOutcome
from . import failures
from .numbering import number_ranks
from .process import Process
from .processes import Processes
from .stuck import absent_from

_ABORT_NOTE = (
    "aborted while Python shut down, after the script had ended; destroy_process_group() avoids that"
)


class Ending(NamedTuple):
    how: Literal["ended", "stuck", "cut_short"]
    time: float


def conclude(
    processes: Processes,
    commands: Sequence[Command],
    nodes: Sequence[int] | None,
    ending: Ending,
    started: float,
) -> Outcome:
    everyone = processes.followed()
    is_over = ending.how != "cut_short"
    failing = {process for process in everyone if failures.fails_the_job(process, everyone, is_over)}
    restarted = [
        p for p in everyone if p.is_rank and failures.error_of(p) and failures.was_restarted(p, everyone)
    ]
    shown = [
        process
        for process in everyone
        if process.is_root
        or (process.is_rank and process not in restarted)
        or process in failing
        or (process.is_program and process.ended_at is None and ending.how != "ended")
    ]
    numbers, launching = number_ranks(shown, commands)
    by_number = defaultdict(list)
    for process in shown:
        if process not in launching:
            by_number[numbers[process]].append(process)
    telling = _Telling(failing, ending, started)
    ranks = tuple(telling.rank(number, by_number[number]) for number in sorted(by_number))
    launchers = tuple(telling.rank(numbers[process], [process]) for process in launching)
    # torchrun exits with 1 over an abort that has no bearing on the script.
    excused = any(map(failures.aborted_in_shutdown, shown)) and not commands[0].is_rank
    at_fault = () if excused else launchers
    cause = find_cause(ranks, at_fault, gave_up=ending.how != "ended")
    has_failed = any(each.error for each in (*ranks, *at_fault))
    status: Status = "failed" if has_failed else _unfinished(ending) if ending.how != "ended" else "passed"
    if status == "passed" and (cause := _not_one_group(ranks, nodes)):
        status = "failed"
    awaited = {rank for p in shown if p.at_rendezvous and p.arrival for rank in absent_from(p.arrival, shown)}
    return PrintableOutcome(
        status=status,
        seconds=round(ending.time - started, 3),
        cause=cause,
        ranks=tuple(_with_restart(rank, restarted, shown, numbers) for rank in ranks),
        launchers=launchers,
        missing=tuple(sorted(awaited - by_number.keys())),
    )


class _Telling(NamedTuple):
    failing: Collection[Process]
    ending: Ending
    started: float

    def rank(self, number: int, processes: Sequence[Process]) -> Rank:
        """Several processes may be this rank, in turn or one inside another: the most telling one speaks."""
        process = max(reversed(processes), key=self._weight)
        error, code = self._error(process), process.exit_code
        done = process.ended_at is not None or process.returned or self.ending.how == "ended"
        when = process.error_at if error and (process.raised or process.swallowed) else process.ended_at
        stack, *others = (
            [error.stack] if error else [()] if done else [t.stack for t in process.threads] or [()]
        )
        handling = None if error or done else process.handling
        held_up = handling if handling and is_held_up(handling, stack) else None
        signalled, progress = process.signalled, process.progress
        last_moment = min(when or self.ending.time, self.ending.time)
        was_killed = error and not stack and (code or 0) < 0
        called_at = progress.last_collective_at
        return Rank(
            rank=number,
            status="failed" if error else "passed" if done else _unfinished(self.ending),
            pid=process.pid,
            world_size=max((each.world_size for each in processes if each.world_size), default=None),
            backend=process.backend,
            versions=process.versions,
            error=error,
            echo=self._is_echo(process),
            exit_code=code if code is not None and code >= 0 else None,
            signal=failures.signal_name(-code) if code is not None and code < 0 else None,
            killed_by=signalled.frame if signalled and code == -signalled.number else None,
            seconds=None if when is None else round(when - self.started, 4),
            stack=stack,
            last_seen=process.last_seen if was_killed and process.last_seen_at > (called_at or 0.0) else (),
            other_threads=tuple(filter(None, others)),
            workers=() if error or done else process.workers,
            steps=sum(each.progress.steps for each in processes),
            batches=sum(each.progress.batches for each in processes),
            collectives=sum(each.progress.collectives for each in processes),
            since_collective=None if called_at is None else round(max(last_moment - called_at, 0.0), 3),
            cut_short=next((each.cut_short for each in processes if each.cut_short), None),
            held_up=held_up,
            left=None if error else self._leaving(process),
            note="; ".join(_notes(process, None if held_up else handling)) or None,
            output="".join(each.output for each in processes),
            warm=process.warm,
            pickled_value=process.value,
        )

    def _weight(self, process: Process) -> tuple[bool, ...]:
        failed = process in self.failing
        return failed, failed and not self._is_echo(process), process.ended_at is None, process.is_rank

    def _error(self, process: Process) -> Error | None:
        error = failures.error_of(process) if process in self.failing else None
        return error and root_of(error)

    def _is_echo(self, process: Process) -> bool:
        error = self._error(process)
        if error is None:
            return False
        when = process.error_at if process.raised or process.swallowed else process.ended_at
        signalled = process.signalled if failures.was_ended_by_launcher(process) else None
        if signalled and signalled.first_at <= (when or self.ending.time):
            return True
        # A shell, or a parent that checks exit codes, only passes its child's failure on.
        passes_on = not process.is_python or (not process.is_rank and error.type == "SystemExit")
        return is_echo(error) or (passes_on and any(other.descends_from(process) for other in self.failing))

    def _leaving(self, process: Process) -> Leaving | None:
        """A function that has returned stays in its group."""
        if process.left_group:
            return Leaving(round(process.left_group.time - self.started, 4), process.left_group.stack)
        when = process.finished.time if process.finished else process.ended_at
        return Leaving(round(when - self.started, 4), process.exit_stack) if when else None


def _notes(process: Process, handling: Error | None) -> Iterator[str]:
    if failures.aborted_in_shutdown(process):
        yield _ABORT_NOTE
    if process.stopped:
        yield "stopped by a signal"
    if handling:
        yield f"while handling {first_line(handling.type, handling.message)}"
    if process.task and not failures.acts_as_rank(process):
        yield f"in a child process that ran {process.task.function}, whose exit code nobody read"


def _with_restart(
    rank: Rank, restarted: Sequence[Process], shown: Sequence[Process], numbers: dict[Process, int]
) -> Rank:
    mine = [process for process in shown if numbers[process] == rank.rank]
    for process in restarted:
        error = failures.error_of(process)
        if error is None or is_echo(error) or failures.was_ended_by_launcher(process):
            continue
        if failures.was_restarted(process, mine):
            note = f"restarted after {first_line(error.type, error.message)}"
            return replace(rank, note="; ".join(filter(None, [rank.note, note])))
    return rank


def _unfinished(ending: Ending) -> Status:
    return "hung" if ending.how == "stuck" else "timed_out"


def _not_one_group(ranks: Sequence[Rank], nodes: Sequence[int] | None) -> Cause | None:
    expected = sum(nodes or ())
    if expected < 2 or not any("torch" in rank.versions for rank in ranks):
        return None
    if len(ranks) == expected and all(rank.world_size == expected for rank in ranks):
        return None
    sizes = sorted({f"world size {rank.world_size}" if rank.world_size else "no group" for rank in ranks})
    found = f"{len(ranks)} ran, with {' or '.join(sizes)}"
    return Cause(None, "NotOneGroup", f"the layout has {expected} ranks in one process group, but {found}")
