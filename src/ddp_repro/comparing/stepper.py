"""Runs the subject once on one release, in a fresh copy of the project."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..environments.needs import Need
from ..environments.provision import Provision
from ..environments.releases import Release
from ..errors import Unavailable, UsageError
from ..launching.servers import Servers
from ..outcomes.terminal import without_control_codes
from ..running.building import Placement
from ..running.execute import execute
from ..running.options import JobOptions
from ..running.subject import Subject
from ..scratch import scratch_folder
from .placing import placement_in, redirected, server_would_miss_the_copy, source_lines_from, workspace_for
from .question import Question
from .step import (
    PASSED,
    SYMPTOM,
    Behaviour,
    Step,
    companions_in,
    suspects,
    untestable,
    with_number,
    with_trace,
)
from .workspace import ContainedCopy, Workspace

_SHELL = "import os, sys; os.execv('/bin/sh', ['sh', '-c', sys.argv[1]])"
_CANNOT_JUDGE, _CANNOT_START = 125, (126, 127)


@dataclass(frozen=True)
class Candidate:
    """A release or a commit."""

    label: str
    provide: Callable[[], Provision]
    release: Release | None = None
    next_provision: Provision | None = None
    """That of the step that follows, if it is known."""


class Stepper:
    def __init__(
        self,
        subject: Subject,
        question: Question,
        scratch: Path,
        servers: Servers,
        workspace: Workspace | None = None,
    ) -> None:
        self.subject = subject
        self.question = question
        self.steps: list[Step] = []
        self.interrupted = threading.Event()
        """Ctrl-C reaches only the main thread."""
        self._scratch, self._servers = scratch, servers
        self._retried_in_vain: set[tuple[Provision, object]] = set()
        """Failures that stayed when their needs were met, or whose needs could not be installed."""
        self._shell = scratch / ".shell.py"
        if not self._shell.exists():  # a sibling's check may be reading it
            self._shell.write_text(_SHELL)
        self.workspace = workspace or workspace_for(subject, question, scratch)

    @property
    def is_contained(self) -> bool:
        """Whether steps that run side by side cannot meet in any file."""
        return isinstance(self.workspace, ContainedCopy) and not self.workspace.snapshot.shared

    def sibling(self) -> "Stepper":
        """Another, with its own copy of the same snapshot, that can run at the same time."""
        sibling = Stepper(self.subject, self.question, self._scratch, self._servers, self.workspace.another())
        sibling.interrupted, sibling.steps = self.interrupted, self.steps
        return sibling

    def candidate(self, release: Release) -> Candidate:
        return Candidate(release.version, lambda: self.subject.provide([release]), release)

    def step(self, candidate: Candidate, cold: bool = False, note: str = "") -> Step:
        """Up to `repeat` runs: the first that does not pass speaks for them all."""
        for _ in range(self.question.repeat):
            step = self._once(candidate, cold or self.question.cold)
            self.steps.append(step)
            sys.stderr.write(f"{self.question.package} {step.short_label}{note}: {step.words}\n".lstrip())
            if step.behaviour != PASSED:
                break
        return step

    def _once(self, candidate: Candidate, cold: bool) -> Step:
        try:
            provision = candidate.provide()
            step = self._run(candidate, provision, cold)
        except Unavailable as error:
            return Step(candidate.label, untestable(str(error)))
        is_the_known_bug = self.subject.trial and step.behaviour.key == SYMPTOM
        failure = (provision, step.behaviour.key)
        if is_the_known_bug or failure in self._retried_in_vain:
            return step
        if changed := self._with_fewest_needs(step, candidate, provision, cold):
            return changed
        self._retried_in_vain.add(failure)
        return step

    def _with_fewest_needs(
        self, step: Step, candidate: Candidate, provision: Provision, cold: bool
    ) -> Step | None:
        needs = suspects(step, provision)
        with_all = self._with_needs(needs, step, candidate, provision, cold) if needs else None
        # Upper bounds are mostly caution, so they are named only if the rest is not enough.
        too_old = tuple(need for need in needs if not need.too_new)
        if with_all and too_old and too_old != needs:
            with_fewer = self._with_needs(too_old, step, candidate, provision, cold)
            if with_fewer and with_fewer.behaviour.key == with_all.behaviour.key:
                return with_fewer
        return with_all

    def _with_needs(
        self, needs: tuple[Need, ...], step: Step, candidate: Candidate, provision: Provision, cold: bool
    ) -> Step | None:
        """The step with those needs met, if that changes it."""
        with suppress(Unavailable):
            again = self._run(candidate, provision.meeting([need.requirement for need in needs]), cold)
            if again.behaviour.key != step.behaviour.key and not again.is_untestable:
                return replace(again, needs=needs, without_needs=step.behaviour)
        return None

    def _run(self, candidate: Candidate, provision: Provision, cold: bool) -> Step:
        step = self.workspace.in_fresh_copy(lambda: self._run_in_copy(candidate, provision, cold))
        cause = step.outcome.cause if step.outcome else None
        if doubt := self.workspace.doubt_about(cause.message if cause else step.behaviour.words):
            return replace(step, behaviour=untestable(f"it {step.behaviour.words}; {doubt}"))
        return step

    def _run_in_copy(self, candidate: Candidate, provision: Provision, cold: bool) -> Step:
        cold = cold or server_would_miss_the_copy(self.workspace.snapshot)
        following = None if self.question.is_timed else candidate.next_provision
        outcome = execute(
            redirected(self.subject, self.workspace),
            provision,
            self._placement(provision),
            servers=None if cold else self._servers,
            interrupted=self.interrupted,
            next_step=(following, self._placement(following)) if following and not cold else None,
        )
        modules = self.subject.watched_modules(provision)
        behaviour = self.question.behaviour_in(outcome, modules, candidate.release, self.subject.trial)
        if behaviour == PASSED and self.question.check:
            behaviour = self._check(self.question.check)
        step = Step(candidate.label, behaviour, outcome, provision, companions=companions_in(provision))
        if self.question.is_compared:
            return with_trace(step, outcome, self.workspace.written())
        return with_number(step, outcome, self.question.compare) if self.question.compare else step

    def _placement(self, provision: Provision) -> Placement:
        return replace(
            placement_in(self.workspace, self.subject, provision), is_compared=self.question.is_compared
        )

    def _check(self, command: str) -> Behaviour:
        # As a job of its own, for the deadline and the clean-up.
        folder, timeout = self.workspace.folder, self.subject.options.timeout
        options = JobOptions(args=[self.workspace.redirected(command)], timeout=timeout)
        placement = Placement(folder=folder, env={"PWD": str(folder)}, namespace=self.workspace.namespace)
        outcome = execute(Subject(self._shell, options), None, placement, interrupted=self.interrupted)
        code, output = outcome.ranks[0].exit_code, outcome.ranks[0].output.strip().rpartition("\n")[2]
        if code in _CANNOT_START:
            raise UsageError(f"--check cannot be run: {output}")
        if code is None or code == _CANNOT_JUDGE:
            return untestable(f"the check gave no answer: {output or outcome.status}")
        return (
            Behaviour("failed", "check", f"failed the check: {output or f'exit code {code}'}")
            if code
            else PASSED
        )


@contextmanager
def stepping(subject: Subject, question: Question) -> Iterator[Stepper]:
    with scratch_folder() as scratch, closing(Servers()) as servers:
        stepper = Stepper(subject, question, scratch, servers)
        sys.stderr.write(f"{without_control_codes(stepper.workspace.summary)}\n")
        with source_lines_from(stepper.workspace.snapshot):
            yield stepper
