"""Finds, among all channels and all ranks, the one place where the job went wrong."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..outcomes.model import Error, Rank, Stack, is_nccl
from ..outcomes.stacks import asking_line
from .alignment import earlier_extra, first_clash
from .model import Channel, History, Made

_MOST_ALIGNMENTS = 8


class Parting(NamedTuple):
    calls: Mapping[int, Made | None]
    """What each rank did there. None for one that made no call."""
    one: int
    other: int
    """Two ranks that differ there. The first has a call."""
    is_extra: bool = False
    """Aligning their histories showed the first one's call to be one too many."""


class _Seen(NamedTuple):
    """One channel, as each member that has a history saw it."""

    parts: Mapping[int, Channel]
    histories: Mapping[int, History]

    def at(self, position: int) -> dict[int, Made | None]:
        return {
            rank: Made(self.histories[rank], part, position) if position < part.end else None
            for rank, part in self.parts.items()
            if part.first <= position
        }


def find_parting(ranks: Mapping[int, Rank], histories: Mapping[int, History]) -> Parting | None:
    channels = list(_channels(histories))
    runs_ahead = any(is_nccl(rank.backend) for rank in ranks.values())
    clashes = [parting for channel in channels if (parting := _clash(channel, runs_ahead))]
    return min(clashes, key=_age, default=None) or _unanswered(channels, ranks)


def chokes_on(error: Error | None, call: Stack) -> bool:
    """A library may fail on what it received, within the very line that made the call."""
    line = asking_line(call)
    return bool(error and line and asking_line(error.stack) == line and error.stack[-1].in_library)


def _channels(histories: Mapping[int, History]) -> Iterator[_Seen]:
    known = {name: part for history in histories.values() for name, part in history.channels.items()}
    takes_any_sender = {part.members[0] for part in known.values() if part.is_pair and len(part.members) == 1}
    for name, part in known.items():
        if not (part.is_pair and part.members[-1] in takes_any_sender):
            unused = Channel(name, part.members, part.is_pair, [], 0, [], [], [], [], [], [], [], [])
            members = (rank for rank in part.members if rank in histories)
            yield _Seen({rank: histories[rank].channels.get(name, unused) for rank in members}, histories)


def _clash(channel: _Seen, runs_ahead: bool) -> Parting | None:
    parts = channel.parts
    furthest = max(parts, key=lambda rank: parts[rank].end)
    clashes = {
        rank: position
        for rank, part in parts.items()
        if (position := first_clash(parts[furthest], part, runs_ahead)) is not None
    }
    if not clashes:
        return None
    first = min(clashes.values())
    return _traced_back(channel, furthest, [rank for rank in clashes if clashes[rank] == first], first)


def _traced_back(channel: _Seen, one: int, others: Sequence[int], clash: int) -> Parting:
    parts = channel.parts
    unlike = {tuple(parts[rank].site): rank for rank in reversed(others)}
    found = []
    for other in sorted(unlike.values())[:_MOST_ALIGNMENTS]:
        if extra := earlier_extra(parts[one], parts[other], clash):
            found.append((extra.position, *((other, one) if extra.side else (one, other))))
    if not found:
        return Parting(channel.at(clash), one, others[0])
    position, one, other = min(found)
    return Parting(channel.at(position), one, other, is_extra=True)


def _age(parting: Parting) -> tuple[int, int]:
    call = parting.calls[parting.one]
    return (call.step, call.number) if call else (0, 0)


def _unanswered(channels: Sequence[_Seen], ranks: Mapping[int, Rank]) -> Parting | None:
    """Follows who waits for whom, to a rank that waits for nobody, or else round a circle."""
    waits: dict[int, list[tuple[Made, _Seen]]] = defaultdict(list)
    for channel in channels:
        position = min(part.end for part in channel.parts.values())
        if any(part.end > position for part in channel.parts.values()):
            for rank, call in channel.at(position).items():
                if call and _may_wait(ranks[rank], call):
                    waits[rank].append((call, channel))
    if not waits:
        return None
    oldest = {rank: min(each, key=lambda wait: wait[0].number) for rank, each in waits.items()}
    # Usually all wait in one place, which is then looked at once.
    places = {id(channel): (rank, call, channel) for rank, (call, channel) in sorted(oldest.items())[::-1]}
    ends = []
    for rank, call, channel in places.values():
        absent = [other for other, part in channel.parts.items() if part.end == call.position]
        if idle := [other for other in absent if other not in waits]:
            # One that only followed another's failure is the last to be blamed.
            ends.append((min((ranks[other].echo, other) for other in idle), rank, call, channel, idle))
    if not ends:
        return _circle(oldest)
    (_, other), rank, call, channel, idle = min(ends, key=lambda end: end[:2])
    never_comes = ranks[other].has_gone or ranks[other].status == "hung"
    if last := channel.at(call.position - 1).get(other):
        never_comes |= chokes_on(ranks[other].error, last.asked_at)
    if never_comes and (traced := _traced_back(channel, rank, [other], call.position)).is_extra:
        return traced
    calls = {each: made for each, made in channel.at(call.position).items() if made or each in idle}
    return Parting(calls, rank, other)


def _circle(waits: Mapping[int, tuple[Made, _Seen]]) -> Parting:
    def awaited(rank: int) -> int:
        call, channel = waits[rank]
        return next(other for other, part in channel.parts.items() if part.end == call.position)

    rank, passed = min(waits), set()
    while rank not in passed:
        passed.add(rank)
        rank = awaited(rank)
    return Parting({each: call for each, (call, _) in waits.items()}, rank, awaited(rank))


def _may_wait(rank: Rank, call: Made) -> bool:
    """A healthy rank may post a `recv` long before its peer sends."""
    stack = rank.stack or rank.last_seen
    is_blocked = not stack or stack[-1].in_torch or ".wait(" in stack[-1].source
    return rank.status != "passed" and (is_blocked or not call.channel.is_pair)
