"""Finds where two ranks' calls on one channel stopped fitting, and where that began.

Backends pair calls by position. A stray call often pairs with an innocent one of the same form, so the first
pair that cannot work, the *clash*, may come long after it.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from .model import Channel

_LONGEST_SHIFT = 32
# A run of extra calls is one accident. It must cost less than a clash together with one odd pair.
_ODD_PAIR, _CLASH, _EXTRA_CALLS = 2, 9, 10


class Extra(NamedTuple):
    side: int
    """0 for the first of the two ranks, and 1 for the second."""
    position: int


class _Token(NamedTuple):
    key: int
    form: int


_END = _Token(0, -1)


def first_clash(one: Channel, other: Channel, runs_ahead: bool) -> int | None:
    """If the ranks went on in step after it, it did no harm; unless a rank `runs_ahead`, as on nccl."""
    start, end = max(one.first, other.first), min(one.end, other.end)
    if start >= end or _part(one.form, one, start, end) == _part(other.form, other, start, end):
        return None
    if one.is_pair:  # with tags, messages may pass each other
        start = end - 1 if one.end == other.end else end
    elif not runs_ahead:
        start = last_in_step(one, other, end) or start
    differing = (at for at in range(start, end) if one.form[at - one.first] != other.form[at - other.first])
    return next(differing, None)


def last_in_step(one: Channel, other: Channel, before: int) -> int | None:
    """The last position at which both began the same optimizer step. An extra call would have shifted it."""
    for at in reversed(range(max(one.first, other.first) + 1, min(before, one.end, other.end))):
        here, there = at - one.first, at - other.first
        steps = one.step[here - 1 : here + 1]
        begin_together = steps[0] < steps[1] and steps == other.step[there - 1 : there + 1]
        if begin_together and one.form[here] == other.form[there]:
            return at
    return None


def earlier_extra(one: Channel, other: Channel, clash: int) -> Extra | None:
    """The first of some calls that only one rank made, if leaving those out explains the clash.

    A rank that has no call at `clash` has ended, or waits for good.
    """
    in_step, oldest = last_in_step(one, other, clash), max(one.first, other.first)
    start = in_step or oldest
    if one.is_pair or start >= clash:
        return None
    found = _first_gap(_tokens(one, start, clash, {}), _tokens(other, start, clash, _branches(one, other)))
    # Ranks that were already apart at the oldest known call would seem to part there.
    if found is None or (oldest and not in_step and found.position < _LONGEST_SHIFT):
        return None
    return Extra(found.side, start + found.position)


def _part(column: list[int], channel: Channel, start: int, end: int) -> list[int]:
    return column[start - channel.first : end - channel.first]


def _branches(one: Channel, other: Channel) -> dict[int, int]:
    """Healthy ranks pair calls from the two branches of an `if`. Maps those of `other` to `one`'s."""
    start, end = max(one.first, other.first), min(one.end, other.end)
    taken = {site.key for site in one.sites} & {site.key for site in other.sites}
    found = {}
    for at in range(start, end):
        here, there = at - one.first, at - other.first
        mine, theirs = one.sites[one.site[here]], other.sites[other.site[there]]
        can_pair = one.form[here] == other.form[there] and mine.metric == theirs.metric
        if can_pair and taken.isdisjoint((mine.key, theirs.key)):
            found[theirs.key] = mine.key
        taken.update((mine.key, theirs.key))
    return found


def _tokens(channel: Channel, start: int, clash: int, renamed: dict[int, int]) -> list[_Token]:
    keys = (channel.sites[each].key for each in _part(channel.site, channel, start, clash + 1))
    forms = _part(channel.form, channel, start, clash + 1)
    tokens = [_Token(renamed.get(key, key), form) for key, form in zip(keys, forms, strict=True)]
    return tokens if channel.end > clash else [*tokens, _END]


def _first_gap(one: list[_Token], other: list[_Token]) -> Extra | None:
    """The cheapest alignment of two lists of one length. What is left of the one that is ahead is free."""
    # Among equals, the latest gap wins: it accuses the fewest.
    queue: list[tuple[int, int, int, int, int]] = [(0, -len(one), 0, 0, 0)]
    seen = set()
    while True:
        cost, gap_at, side, here, there = heapq.heappop(queue)
        if len(one) in (here, there):
            return None if gap_at == -len(one) else Extra(side, -gap_at)
        if (here, there) not in seen:
            seen.add((here, there))
            for price, next_here, next_there in _moves(one, other, here, there):
                opens = gap_at == -len(one) and next_here != next_there
                gap = (-here, int(next_there > next_here)) if opens else (gap_at, side)
                heapq.heappush(queue, (cost + price, *gap, next_here, next_there))


def _moves(one: list[_Token], other: list[_Token], here: int, there: int) -> Iterator[tuple[int, int, int]]:
    mine, theirs = one[here], other[there]
    if mine == theirs:
        yield 0, here + 1, there + 1
        return
    yield _ODD_PAIR if mine.form == theirs.form else _CLASH, here + 1, there + 1
    # A gap counts only if the very same call follows it on both ranks.
    for later in range(here + 1, min(there + _LONGEST_SHIFT + 1, len(one))):
        if one[later] == theirs:
            yield _EXTRA_CALLS, later + 1, there + 1
    for later in range(there + 1, min(here + _LONGEST_SHIFT + 1, len(other))):
        if other[later] == mine:
            yield _EXTRA_CALLS, here + 1, later + 1
