"""Follows a finding or a difference over releases that all pass."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from ..differences.model import Difference, Trace
from ..differences.pairwise import compare
from ..differences.steady import is_noise, noise_in, steady_differences
from .evidence import Evidence, flaky
from .question import Question
from .rules import Rule
from .step import PASSED, Step

_ONLY_IF_ASKED = ("warnings", "step_time")
"""In a scan, these would split nearly every stretch."""


def by_difference(evidence: Evidence, question: Question) -> Rule | None:
    """For the earliest difference between the ends, which have both passed. None if they have none."""
    plain, ends = evidence.try_ends(), (0, evidence.count - 1)
    evidence.start_again(question.comparing())
    runs = zip(plain, evidence.try_ends(), evidence.repeat(ends), strict=True)
    before, after = ([_trace(first, step) for step in steps] for first, *steps in runs)
    differences = steady_differences(before, after)
    followed = next(filter(question.asks_for, differences.found), None)
    if followed is None:
        return None
    evidence.runner.ask(question.comparing(followed.what))

    def between(one: Trace | None, other: Trace | None) -> Difference | None:
        found = compare(one, other).differences.get(followed.key) if one and other else None
        return None if found is None or is_noise(found, differences.noise) else found

    @cache
    def kind_of(trace: Trace) -> str:
        if followed.what == "warnings":  # only a new one counts
            return "last" if between(before[0], trace) else "first"
        return "first" if not between(before[0], trace) else "other" if between(trace, after[0]) else "last"

    return Rule(
        lambda step: kind_of(step.trace) if step.trace and step.behaviour == PASSED else None,
        ignores_other_failures=True,
        difference_between=lambda one, other: between(one.trace, other.trace),
    )


def _trace(first: Step, step: Step) -> Trace:
    if step.behaviour != PASSED or step.trace is None:
        raise flaky(first, step)
    return step.trace


def between_neighbours(evidence: Evidence, question: Question) -> dict[int, list[Difference]]:
    """What each release changes, against the last before it that passed. Each change is run twice."""
    runs = {
        at: [step.trace]
        for at, step in sorted(evidence.steps.items())
        if step.trace and step.behaviour == PASSED
    }

    def repeat(indexes: Sequence[int]) -> None:
        wanted = [at for at in indexes if len(runs[at]) == 1]
        for at, again in zip(wanted, evidence.repeat(wanted), strict=True):
            runs[at] += [again.trace] if again.trace else []

    def found(pair: tuple[int, int]) -> list[Difference]:
        noise = noise_in(*runs.values())
        every = steady_differences(runs[pair[0]], runs[pair[1]]).found
        wanted = (each for each in every if question.follow or each.what not in _ONLY_IF_ASKED)
        return [each for each in wanted if question.asks_for(each) and not is_noise(each, noise)]

    changes = {}
    for pair in pairwise(runs):
        if found(pair):
            repeat(pair)
            changes[pair[1]] = found(pair)
    return {at: each for at, each in changes.items() if each}
