"""Reads nccl's timeouts: which ranks waited in which collective, and which were behind or silent."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..outcomes.phrases import count_of, name_ranks, name_some
from .watchdog import Wait, Watchdog

_MOST_LINES = 8
_NUMBERED_APART = ("SEND", "RECV", "COALESCED")
WATCH_COMMAND = "ddp-repro watch --dir DIR -- YOUR COMMAND"


class Timeout(NamedTuple):
    ranks: list[int]
    number: int | None
    op: str | None
    values: list[int]
    """The sizes that these ranks gave."""


@dataclass(frozen=True)
class Reading:
    timeouts: list[Timeout]
    behind: list[int]
    """Ranks that never finished or never made a call before the one in which others wait."""
    silent: list[int]
    """Ranks of which the log has no line of the watchdog."""
    conclusions: list[str]


def read_timeouts(watchdog: Watchdog) -> Reading:
    waits = watchdog.waits
    first = _first_of_each_rank(waits)
    behind: list[int] = []
    conclusions: list[str] = []
    if _are_in_one_group(watchdog, first):
        behind, conclusions = _compare(watchdog, first)
    elif len(first) > 1:
        conclusions = [
            "These calls are of several process groups, or between pairs, so their numbers do not compare."
        ]
    heard = {*first, *watchdog.progress}
    silent = sorted({*range(max(watchdog.world_size or 0, *heard))} - heard) if heard else []
    if silent:
        conclusions.append(
            f"Silent in this log: {name_ranks(silent)}. If no line is missing, look there first: "
            "a rank that is stuck or dead outside a collective has no timeout to report."
        )
    if heard and not watchdog.world_size:
        conclusions.append(
            f"The log does not tell if there are ranks above {max(heard)}; they would be silent too."
        )
    return Reading(_grouped(waits), behind, silent, conclusions)


def tell_timeouts(reading: Reading) -> Iterator[str]:
    yield "nccl's watchdog timed out. The ranks that report it were waiting, and are often not at fault."
    for each in reading.timeouts[:_MOST_LINES]:
        sizes = f" of {' or '.join(count_of(n, 'value') for n in each.values[:3])}" if each.values else ""
        number = "" if each.number is None else f", collective {each.number}"
        who = name_ranks(each.ranks) if each.ranks else "a rank"
        yield f"  {who} waited in {each.op or 'a collective'}{sizes}{number}"
    if (more := len(reading.timeouts) - _MOST_LINES) > 0:
        yield f"  and {more} more, which --json lists"
    yield from reading.conclusions
    yield "To find the line at which the ranks part ways, run the job again as"
    yield f"  {WATCH_COMMAND}"
    yield "with a DIR that all nodes share, and then `ddp-repro inspect DIR`."


def _grouped(waits: set[Wait]) -> list[Timeout]:
    alike: dict[tuple[int | None, str | None], list[Wait]] = defaultdict(list)
    for wait in waits:
        alike[wait.number, wait.op].append(wait)
    timeouts = (
        Timeout(
            sorted({wait.rank for wait in group if wait.rank is not None}),
            *call,
            sorted({wait.values for wait in group if wait.values is not None}),
        )
        for call, group in alike.items()
    )
    return sorted(timeouts, key=lambda each: (each.number or 0, each.ranks, each.op or ""))


def _first_of_each_rank(waits: set[Wait]) -> dict[int, Wait]:
    """The calls that were queued behind it time out too."""
    last_first = sorted(waits, key=lambda wait: (wait.number or 0, wait.op or ""), reverse=True)
    return {wait.rank: wait for wait in last_first if wait.rank is not None}


def _are_in_one_group(watchdog: Watchdog, first: dict[int, Wait]) -> bool:
    groups = {
        each.group
        for rank, wait in first.items()
        for each in watchdog.progress.get(rank, ())
        if each.group and each.finished + 1 == wait.number
    }
    between_pairs = any(wait.op in _NUMBERED_APART for wait in first.values())
    return len(groups) <= 1 and not (watchdog.has_subgroups or between_pairs)


def _compare(watchdog: Watchdog, first: dict[int, Wait]) -> tuple[list[int], list[str]]:
    numbers = {rank: wait.number for rank, wait in first.items() if wait.number is not None}
    if not numbers:
        return [], []
    latest, conclusions = max(numbers.values()), []
    own_groups = {each.group for rank in numbers for each in watchdog.progress.get(rank, ())}
    never_called = {
        rank: each.started
        for rank, reports in watchdog.progress.items()
        for each in reports
        if rank not in first and each.started < latest and own_groups <= {each.group}
    }
    if never_called:
        conclusions.append(
            f"Behind: {name_ranks(never_called)} never called collective {latest}; the last that was called "
            f"there is {max(never_called.values())}. Look for slow or stuck work, or an early exit."
        )
    if earlier := {rank: number for rank, number in numbers.items() if number < latest}:
        stuck_in = name_some([str(number) for number in sorted({*earlier.values()})])
        conclusions.append(
            f"Behind: {name_ranks(earlier)} still in collective {stuck_in}, "
            f"with others in {latest}. In one process group, that means that the ranks made different calls."
        )
    for number in sorted({*numbers.values()})[:_MOST_LINES]:
        calls = {(wait.op, wait.values) for wait in first.values() if wait.number == number and wait.op}
        if len({op for op, _ in calls}) > 1:
            conclusions.append(
                f"Collective {number} differs between the ranks: some made a call that others lack."
            )
        elif len({values for _, values in calls} - {None}) > 1 and not any(
            "ALLTOALL" in (op or "") for op, _ in calls
        ):
            conclusions.append(
                f"Collective {number} differs in size between the ranks: their calls do not pair up."
            )
    return sorted({*never_called, *earlier}), conclusions
