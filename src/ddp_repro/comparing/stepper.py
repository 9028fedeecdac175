"""Runs the subject once on one release, in a fresh copy of the current folder."""

import os
import sys
import tempfile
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
from ..running.building import Placement
from ..running.execute import execute
from ..running.options import JobOptions
from ..running.subject import Subject
from .question import Question
from .step import PASSED, SYMPTOM, Behaviour, Step, companions_in, suspects, untestable, with_number
from .workspace import Workspace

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
    is_contained = False

    def __init__(self, subject: Subject, question: Question, scratch: Path, servers: Servers) -> None:
        self.subject = subject
        self.question = question
        self.steps: list[Step] = []
        self.interrupted = threading.Event()
        """Ctrl-C reaches only the main thread."""
        self._scratch, self._servers = scratch, servers
        self._retried_in_vain: set[tuple[Provision, object]] = set()
        """Failures that stayed when their needs were met, or whose needs could not be installed."""
        self._shell = scratch / ".shell.py"
        self._shell.write_text(_SHELL)
        self.workspace = Workspace(None if subject.trial else Path.cwd(), question.links, scratch)

    def sibling(self, number: int) -> "Stepper":
        """Another, with a copy of its own, that can run at the same time."""
        (scratch := self._scratch / f".{number}").mkdir()
        sibling = Stepper(self.subject, self.question, scratch, self._servers)
        sibling.interrupted, sibling.steps = self.interrupted, self.steps
        return sibling

    def candidate(self, release: Release) -> Candidate:
        return Candidate(release.version, lambda: self.subject.provide([release]), release)

    def step(self, candidate: Candidate, cold: bool = False, note: str = "") -> Step:
        """Up to `repeat` runs: the first that does not pass speaks for them all."""
        for _ in range(self.question.repeat):
            step = self._once(candidate, cold or self.question.cold)
            self.steps.append(step)
            sys.stderr.write(f"{self.question.package} {step.short_label}{note}: {step.words}\n")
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
        self.workspace.renew()
        following = None if self.question.compare else candidate.next_provision  # that number may be a time
        outcome = execute(
            self.subject,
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
        return with_number(step, outcome, self.question.compare) if self.question.compare else step

    def _placement(self, provision: Provision) -> Placement:
        """The project's own code comes from the copy too, however Python would have found it."""
        copy, target = self.workspace.in_copy, self.subject.target
        script = copy(Path(target)) if isinstance(target, str) and os.path.isabs(target) else None
        outside = isinstance(target, str) and os.path.isfile(target) and not copy(Path(target))
        python_path = (self.subject.options.env or {}).get("PYTHONPATH") or os.environ.get("PYTHONPATH", "")
        listed = str(python_path).split(os.pathsep)
        sources = [*map(Path, filter(None, listed)), *provision.original.source_folders()]
        copied = [str(folder) for folder in map(copy, sources) if folder]
        pinned = [entry for entry in provision.import_path if not copy(Path(entry))]
        return Placement(
            folder=self.workspace.folder,
            script=script or (os.path.abspath(str(target)) if outside else None),
            import_path=(*pinned, *copied),
            env={"PWD": str(self.workspace.folder)},
        )

    def _check(self, command: str) -> Behaviour:
        # As a job of its own, for the deadline and the clean-up.
        folder, timeout = self.workspace.folder, self.subject.options.timeout
        options = JobOptions(args=[command], cwd=folder, timeout=timeout, env={"PWD": folder})
        outcome = execute(Subject(self._shell, options), interrupted=self.interrupted)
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
    with tempfile.TemporaryDirectory(prefix="ddp-repro-") as scratch, closing(Servers()) as servers:
        yield Stepper(subject, question, Path(scratch), servers)
