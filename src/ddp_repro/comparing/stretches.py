"""Groups neighbouring releases that showed the same, under words that are true of each of them."""

from collections.abc import Sequence
from typing import NamedTuple

from .rules import parse_tolerance, span
from .step import Step
from .wording import Wording


class Stretch(NamedTuple):
    steps: tuple[Step, ...]
    words: str


def find_stretches(steps: Sequence[Step], wording: Wording, tolerance: str | None) -> tuple[Stretch, ...]:
    groups: list[list[Step]] = []
    for step in steps:
        if groups and _alike(groups[-1][0], step, wording, tolerance):
            groups[-1].append(step)
        else:
            groups.append([step])
    return tuple(Stretch(tuple(group), _words(group, wording)) for group in groups)


def _alike(first: Step, other: Step, wording: Wording, tolerance: str | None) -> bool:
    shown = [(step.behaviour.key, wording.of(step), step.requirements) for step in (first, other)]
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
