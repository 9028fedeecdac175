"""Finds the two neighbours between which a job's behaviour changes, and makes sure of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ..environments.releases import Release
from ..outcomes.model import Change
from .search import Side, find_change
from .sides import NoAnswer, SideOf, by_behaviour, by_number, ends_differ
from .step import Step
from .stepper import Candidate, Stepper

_RUNS_FOR_NOISE = 4
_RUNS_TO_CALL_ENDS_ALIKE = 3
_CONFIRMATIONS = (False, False, True, True)  # whether each is cold: the cheap ones first


@dataclass(frozen=True)
class Boundary:
    before: Step
    after: Step
    untestable: tuple[Step, ...] = ()
    """Those between the two, any of which may hold the change."""


@dataclass(frozen=True)
class Finding:
    boundary: Boundary
    releases: tuple[Release, Release]
    side_of: SideOf
    changes: tuple[Change, ...]
    """What else differs between the two."""
    companions_explain: bool


def bisect(stepper: Stepper, releases: Sequence[Release], tolerance: str | None) -> Finding:
    candidates = [stepper.candidate(release) for release in releases]
    first, last = (_end(stepper, candidate) for candidate in (candidates[0], candidates[-1]))
    if stepper.question.compare:
        numbers = [_numbers(stepper, *end) for end in ((candidates[0], first), (candidates[-1], last))]
        side_of = by_number(numbers[0], numbers[1], tolerance)
    else:
        if not ends_differ(first, last):
            _explain_alike_ends(stepper, candidates, first, last)
        side_of = by_behaviour(first, last, stepper.question.symptom is not None)
    boundary = narrow(stepper, candidates, first, last, side_of)
    by_version = {release.version: release for release in releases}
    pair = (by_version[boundary.before.label], by_version[boundary.after.label])
    before, after = boundary.before.provision, boundary.after.provision
    changes = after.changes_from(before.interpreter) if before and after else ()
    by_needs = first.behaviour.key == last.behaviour.key and not stepper.question.compare
    explained = by_needs or (bool(changes) and _follows_companions(stepper, boundary, pair, side_of))
    return Finding(boundary, pair, side_of, changes, explained)


def narrow(
    stepper: Stepper, candidates: Sequence[Candidate], first: Step, last: Step, side_of: SideOf
) -> Boundary:
    steps = {0: first, len(candidates) - 1: last}

    def side_at(index: int) -> Side:
        steps[index] = stepper.step(candidates[index])
        return side_of(steps[index])

    before, after = find_change(len(candidates), side_at)
    for cold in _CONFIRMATIONS:
        for index in (before, after):
            again = stepper.step(candidates[index], cold, note=", again cold" if cold else ", again")
            if side_of(again) is not side_of(steps[index]):
                raise _flaky(steps[index], again, cold and not stepper.question.cold)
    return Boundary(steps[before], steps[after], tuple(steps[index] for index in range(before + 1, after)))


def _end(stepper: Stepper, candidate: Candidate) -> Step:
    step = stepper.step(candidate)
    if step.is_untestable or (stepper.question.compare and step.number is None):
        raise NoAnswer("untestable_end", f"an end cannot be judged: {step.label} {step.words}")
    return step


def _numbers(stepper: Stepper, candidate: Candidate, first: Step) -> list[float]:
    steps = [first, *(stepper.step(candidate, note=", again") for _ in range(_RUNS_FOR_NOISE - 1))]
    if failed := [step for step in steps if step.number is None]:
        raise _flaky(first, failed[0], cold=False)
    return [step.number for step in steps if step.number is not None]


def _explain_alike_ends(stepper: Stepper, candidates: Sequence[Candidate], first: Step, last: Step) -> None:
    for _ in range(_RUNS_TO_CALL_ENDS_ALIKE - 1):
        for candidate, step in ((candidates[0], first), (candidates[-1], last)):
            again = stepper.step(candidate, note=", again")
            if again.behaviour.key != step.behaviour.key:
                raise _flaky(step, again, cold=False)
    raise NoAnswer(
        "alike",
        f"{first.label} and {last.label} behave alike: {last.words}. "
        "`scan` shows a change that came and went, and --compare or --check one without an error",
    )


def _flaky(first: Step, again: Step, cold: bool) -> NoAnswer:
    advice = "; if only cold starts differ, use --cold" * cold
    return NoAnswer(
        "flaky",
        f"the job is flaky: on {first.label} it first {first.words}, then {again.words}. "
        f"--repeat N serves a bug that shows only sometimes{advice}",
    )


def _follows_companions(
    stepper: Stepper, boundary: Boundary, pair: tuple[Release, Release], side_of: SideOf
) -> bool:
    """Whether one release, run among the other's companions, behaves like that other."""
    for release, host in ((pair[1], boundary.before), (pair[0], boundary.after)):
        if host.provision is None:
            continue
        crossed = Candidate(
            release.version, partial(stepper.subject.provide_on, host.provision, release), release
        )
        side = side_of(stepper.step(crossed, note=f", on the companions of {host.label}"))
        if side is side_of(host):
            return True
    return False
