"""The bisection itself. It knows nothing of releases."""

from collections.abc import Callable
from enum import Enum


class Side(Enum):
    BEFORE = "before"
    AFTER = "after"
    UNTESTABLE = "untestable"


def find_change(count: int, side_of: Callable[[int], Side]) -> tuple[int, int]:
    """Item 0 is BEFORE and the last is AFTER. Returns such a pair with only untestable items between."""
    before, after = 0, count - 1
    untestable: set[int] = set()
    while candidates := [index for index in range(before + 1, after) if index not in untestable]:
        index = _next(candidates, untestable)
        match side_of(index):
            case Side.BEFORE:
                before = index
            case Side.AFTER:
                after = index
            case Side.UNTESTABLE:
                untestable.add(index)
    return before, after


def _next(candidates: list[int], untestable: set[int]) -> int:
    """The middle of the longest untried stretch: untestable items come in runs."""
    stretches = [[candidates[0]]]
    for index in candidates[1:]:
        if index - 1 in untestable:
            stretches.append([])
        stretches[-1].append(index)
    longest = max(stretches, key=len)
    return longest[len(longest) // 2]
