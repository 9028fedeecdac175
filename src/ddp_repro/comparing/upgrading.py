"""Runs one job on two sets of versions, until it is clear what differs between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ..differences.model import Trace
from ..differences.steady import Differences, steady_differences
from ..environments.releases import Release
from ..errors import HarnessError, UsageError
from ..running.execute import import_fault
from ..running.subject import Subject
from .question import Question
from .step import Step
from .stepper import Candidate, Stepper, stepping


@dataclass(frozen=True)
class Side:
    pins: Sequence[Release]
    steps: list[Step]

    @property
    def label(self) -> str:
        return ", ".join(f"{pin.name} {pin.version}" for pin in self.pins) or "as installed"

    @property
    def traces(self) -> list[Trace]:
        return [step.trace for step in self.steps if step.trace]


@dataclass(frozen=True)
class JobUpgrade:
    before: Side
    after: Side
    differences: Differences
    not_imported: list[str]


def upgrade_job(
    subject: Subject, before: Sequence[Release], after: Sequence[Release], question: Question
) -> JobUpgrade:
    sides = Side(before, []), Side(after, [])
    with stepping(subject, question) as stepper:

        def compared() -> Differences:
            return steady_differences(*(side.traces for side in sides))

        for side in (*sides, sides[0]):
            _run(stepper, side)
        if compared().found:
            _run(stepper, sides[1])
        if any(each.what == "step_time" for each in compared().found):  # a machine has slow spells
            for side in sides:
                _run(stepper, side)
        names = list(dict.fromkeys(pin.name for pin in (*before, *after)))
        outcomes = [trace.outcome for side in sides for trace in side.traces]
        unused = [name for name in names if not any(name in each.versions for each in outcomes)]
        if unused == names and all(each.status == "passed" for each in outcomes):
            raise UsageError(f"the job never imported {' or '.join(names)}")
        return JobUpgrade(*sides, compared(), unused)


def _run(stepper: Stepper, side: Side) -> None:
    candidate = Candidate(side.label, partial(stepper.subject.provide, side.pins))
    step = stepper.step(candidate, note=", again" if side.steps else "")
    if step.is_untestable or step.outcome is None:
        raise HarnessError(f"nothing can be compared: {side.label} is {step.words}")
    for pin in side.pins:
        if pin.name in step.outcome.versions and (fault := import_fault(step.outcome, pin)):
            raise UsageError(fault)
    side.steps.append(step)
