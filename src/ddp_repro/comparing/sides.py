"""From what the two ends showed, the rule that puts any other step on one side of the change."""

import math
from collections.abc import Callable, Sequence
from statistics import median

from .search import Side
from .step import PASSED, SYMPTOM, Step

SideOf = Callable[[Step], Side]


class NoAnswer(Exception):
    """The runs do not allow one. Its text says why."""

    def __init__(self, problem: str, explanation: str) -> None:
        super().__init__(explanation)
        self.problem = problem


def ends_differ(first: Step, last: Step) -> bool:
    return first.behaviour.key != last.behaviour.key or bool(first.needs) != bool(last.needs)


def by_behaviour(first: Step, last: Step, has_pattern: bool) -> SideOf:
    keys = (first.behaviour.key, last.behaviour.key)
    both = f"{first.label} {first.words}; {last.label} {last.words}"
    if keys[0] == keys[1]:  # so only one of them works with the user's own companions
        return lambda step: (
            _side(bool(step.needs) == bool(first.needs)) if step.behaviour.key == keys[0] else Side.UNTESTABLE
        )
    if SYMPTOM in keys:
        without = {PASSED.key, *keys} - {SYMPTOM}
        sides = {**dict.fromkeys(without, _side(keys[0] != SYMPTOM)), SYMPTOM: _side(keys[0] == SYMPTOM)}
    elif has_pattern:
        raise NoAnswer("no_symptom", f"--symptom matches neither end: {both}")
    elif PASSED.key in keys:
        sides = {keys[0]: Side.BEFORE, keys[1]: Side.AFTER}
    else:
        raise NoAnswer("two_symptoms", f"the ends fail in different ways, so pick one with --symptom: {both}")
    return lambda step: sides.get(step.behaviour.key, Side.UNTESTABLE)


def by_number(first: Sequence[float], last: Sequence[float], tolerance: str | None) -> SideOf:
    """A step is AFTER once its number is further than the tolerance from the first end's."""
    start, shown = median(first), f"{_span(first)} at one end and {_span(last)} at the other"
    finite = {math.isfinite(number) for number in first}, {math.isfinite(number) for number in last}
    if finite in (({True}, {False}), ({False}, {True})):
        return _for_numbers(lambda number: math.isfinite(number) == math.isfinite(first[0]))
    if finite != ({True}, {True}):
        raise NoAnswer("noise", f"the number is not always finite: {shown}")
    gap = abs(median(last) - start)
    allowed = gap / 2 if tolerance is None else parse_tolerance(tolerance, start)
    # A few runs understate the spread, so it counts twice.
    noise = (max(first) - min(first), max(last) - min(last))
    if gap <= allowed and (tolerance is not None or not any(noise)):
        raise NoAnswer("alike", f"the ends behave alike, within the tolerance: {shown}")
    if noise[0] > allowed or gap - noise[1] <= allowed:
        raise NoAnswer("noise", f"the ends' own noise is too large to tell them apart: {shown}")
    return _for_numbers(lambda number: abs(number - start) <= allowed)


def parse_tolerance(text: str, of: float = 1.0) -> float:
    tolerance = float(text.removesuffix("%"))
    if not 0 <= tolerance < math.inf:
        raise ValueError(text)
    return tolerance * abs(of) / 100 if text.endswith("%") else tolerance


def _for_numbers(is_before: Callable[[float], bool]) -> SideOf:
    return lambda step: Side.UNTESTABLE if step.number is None else _side(is_before(step.number))


def _side(is_before: bool) -> Side:
    return Side.BEFORE if is_before else Side.AFTER


def _span(numbers: Sequence[float]) -> str:
    return f"{min(numbers):g}" + f" to {max(numbers):g}" * (max(numbers) > min(numbers))
