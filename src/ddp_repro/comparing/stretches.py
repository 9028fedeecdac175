"""Groups neighbouring releases that showed the same, under words that are true of each of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..differences.model import Difference
from .rules import parse_tolerance, span
from .step import Step
from .wording import Wording


class Stretch(NamedTuple):
    steps: tuple[Step, ...]
    words: str
    differences: Sequence[Difference] = ()
    """What its first release does otherwise than the last before it that passed."""


def find_stretches(
    steps: Sequence[Step],
    wording: Wording,
    tolerance: str | None,
    differences: Mapping[int, Sequence[Difference]],
) -> tuple[Stretch, ...]:
    groups: dict[int, list[Step]] = {}
    group: list[Step] = []
    for index, step in enumerate(steps):
        if not group or index in differences or not _alike(group[0], step, wording, tolerance):
            group = groups[index] = []
        group.append(step)
    return tuple(
        Stretch(tuple(each), _words(each, wording), differences.get(at, ())) for at, each in groups.items()
    )


def _alike(first: Step, other: Step, wording: Wording, tolerance: str | None) -> bool:
    shown = [
        (step.behaviour.key, wording.of(step), step.requirements, step.findings) for step in (first, other)
    ]
    if shown[0] != shown[1]:
        return False
    if first.number is None or other.number is None or str(first.number) == str(other.number):
        return True
    # An infinite tolerance, a percentage of inf, would take in every number.
    return abs(other.number - first.number) <= parse_tolerance(tolerance or "0", first.number) < float("inf")


def _words(group: Sequence[Step], wording: Wording) -> str:
    first = group[0]
    same = all(step.behaviour.words == first.behaviour.words for step in group)
    numbers = [step.number for step in group if step.number is not None]
    return first.told_as(
        first.behaviour.words if same else wording.of(first), span(numbers) if numbers else None
    )
