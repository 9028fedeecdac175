"""Where to look next for a change in a row of items. It knows nothing of releases."""

from collections.abc import Callable, Container, Mapping, Sequence
from itertools import groupby, pairwise
from typing import TypeVar

Item = TypeVar("Item")
Gap = tuple[int, int]
"""The positions of two items that differ, with none between them that has been judged."""


def find_gaps(judged: Mapping[int, Item], differ: Callable[[Item, Item], bool]) -> list[Gap]:
    return [(low, high) for low, high in pairwise(sorted(judged)) if differ(judged[low], judged[high])]


def next_to_try(gaps: Sequence[Gap], tried: Container[int]) -> int | None:
    """The middle of a gap's longest untried part, since untestable items lie together. None at the end."""
    for low, high in reversed(gaps):
        parts = groupby(range(low + 1, high), lambda index: index in tried)
        if untried := [list(part) for was_tried, part in parts if not was_tried]:
            longest = max(untried, key=len)
            return longest[len(longest) // 2]
    return None


def possible_after(index: int, gaps: Sequence[Gap], tried: Container[int]) -> list[int]:
    """What will be tried next if the change lies above `index`, and what if it lies below."""
    halves = [half for low, high in gaps if low < index < high for half in ((index, high), (low, index))]
    return [following for half in halves if (following := next_to_try([half], tried)) is not None]
