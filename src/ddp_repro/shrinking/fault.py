"""What makes two runs show the same fault, while the program around it changes."""

import ast
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from ..comparing.step import behaviour_of, steady_part
from ..outcomes.blame import chain_of
from ..outcomes.model import Cause, Error, Finding, Frame, Outcome, Stack
from ..outcomes.phrases import first_line, name_ranks
from ..outcomes.stacks import PASSES_ON
from .checks import conditions_of, sources_of
from .program import Anchors, Program, marks_by_line
from .syntax import mark_of, statements_in

# What only starts the job or builds its objects. It goes when the configuration becomes literals.
_WIRING = re.compile(
    r"^<|/(runpy|contextlib)\.py$|/ddp_inrank/|(pytorch|pytorch_lightning)/cli\.py$"
    r"|-packages/(hydra|jsonargparse|click|typer|fire|absl)/|/nn/modules/container\.py$"
)


class Lines:
    """Leads from the frames of one run to the marks of its program."""

    def __init__(self, program: Program, texts: Mapping[Path, str | bytes], paths: Mapping[Path, Path]):
        """`paths` has the place at which the run saw each file."""
        self._sources = {str(paths[path]): (tree, texts[path]) for path, tree in program.trees.items()}
        self._marks: dict[str, dict[int, set[int]]] = {}

    def marks(self, frame: Frame) -> set[int] | None:
        """None for a frame of a library."""
        if (file := os.path.realpath(frame.file)) not in self._sources:
            return None
        if file not in self._marks:
            self._marks[file] = marks_by_line(*self._sources[file])
        return self._marks[file].get(frame.line, set())

    def own(self, stack: Stack) -> list[set[int]]:
        """The outermost first."""
        return [marks for frame in stack if (marks := self.marks(frame)) is not None]


@dataclass(frozen=True)
class Fault:
    words: str
    anchors: Anchors
    key: object
    check: str | None = None
    """That of the finding, if the fault is one."""
    findings: frozenset[str] | None = None
    """For a fault that many mistakes can cause: a run with any further finding has another mistake."""
    work: tuple[bool, ...] | None = None
    """For a check of the job's own: whether the job had several ranks, trained and communicated."""
    message: str | None = None
    """For such a check: with its numbers, if they are the same in each run."""

    def is_in(self, outcome: Outcome, lines: Lines) -> bool:
        return (
            self.key in _keys(outcome, lines, self.anchors.required)
            and (self.findings is None or self.findings >= _checks(outcome))
            and self.work in (None, _work(outcome))
            and self.message in (None, outcome.cause and outcome.cause.message)
        )

    def without_numbers(self) -> "Fault":
        return replace(self, message=None)


def has_fault(outcome: Outcome, check: str | None) -> bool:
    """A deadline proves nothing, unless the ranks had parted ways."""
    if check or outcome.status == "passed":
        return _finding(outcome, check) is not None
    return outcome.status != "timed_out" or outcome.divergence is not None


def fault_in(outcome: Outcome, program: Program, lines: Lines, check: str | None) -> Fault:
    words = words_for(outcome, check)
    if finding := _finding(outcome, check):
        anchors = _anchors([finding.stack], lines)
        return Fault(words, anchors, _key_of_finding(finding, outcome), finding.check, _checks(outcome))
    anchors = _anchors(list(_stacks(outcome)), lines)
    if (errors := _errors(outcome)) and (guards := _own_check(errors[0], program, lines)):
        anchors = replace(
            anchors, required=anchors.required | guards, frozen=guards, tested=sources_of(guards, program)
        )
    fault = Fault(words, anchors, _key(outcome, lines, anchors.required))
    if anchors.frozen and outcome.cause:
        return replace(fault, findings=_checks(outcome), work=_work(outcome), message=outcome.cause.message)
    return fault


def words_for(outcome: Outcome, check: str | None) -> str:
    if finding := _finding(outcome, check):
        return f"{finding.check}: {finding.summary}"
    if outcome.divergence and outcome.divergence.is_cause:
        calls = (
            f"{name_ranks(each.ranks)} in {each.op or 'no collective'}" for each in outcome.divergence.calls
        )
        return f"{outcome.status.replace('_', ' ')}: {outcome.divergence.summary}, {' and '.join(calls)}"
    return behaviour_of(outcome).words


def _finding(outcome: Outcome, check: str | None) -> Finding | None:
    """The one that is asked for. Otherwise the first, if the job has no worse fault."""
    findings = outcome.findings if check or outcome.status == "passed" else ()
    return next((each for each in findings if check in (None, each.check)), None)


def _checks(outcome: Outcome) -> frozenset[str]:
    return frozenset(each.check for each in outcome.findings)


def _work(outcome: Outcome) -> tuple[bool, ...]:
    ranks = outcome.ranks
    return len(ranks) > 1, any(each.steps for each in ranks), any(each.collectives for each in ranks)


def _keys(outcome: Outcome, lines: Lines, required: frozenset[int]) -> list[object]:
    return [_key(outcome, lines, required), *(_key_of_finding(each, outcome) for each in outcome.findings)]


def _key_of_finding(finding: Finding, outcome: Outcome) -> object:
    """The cure tells the causes of one finding apart. Other messages name parameters, which may change."""
    what, _, cure = finding.message.partition("\n")
    words = re.findall("[a-z]+", what) if finding.check.startswith("samples") else []
    return outcome.status, finding.check, steady_part(cure), [word.removesuffix("s") for word in words]


def _key(outcome: Outcome, lines: Lines, required: frozenset[int]) -> object:
    def place(stack: Stack) -> object:
        library = (frame for frame in stack if lines.marks(frame) is None and _is_telling(frame))
        names = [(os.path.basename(frame.file), frame.function) for frame in library]
        own = required.intersection(*lines.own(stack)[-1:] or [set()])
        return own, tuple(name for name, _ in groupby(names))

    parting: object = None
    if (divergence := outcome.divergence) and divergence.is_cause:
        calls = frozenset((call.op, place(call.stack)) for call in divergence.calls)
        parting = divergence.kind, calls
    errors = [(steady_part(first_line(e.type, e.message)), place(e.stack)) for e in _errors(outcome)]
    waits = frozenset(place(rank.stack) for rank in outcome.ranks if rank.status == "hung")
    return outcome.status, parting, errors, waits if outcome.status == "hung" else None


def _is_telling(frame: Frame) -> bool:
    return not (_WIRING.search(frame.file) or PASSES_ON.match(frame.function))


def _errors(outcome: Outcome) -> list[Cause | Error]:
    """The cause, and the errors that led to it. After the ranks have parted, chance decides which fails."""
    cause = outcome.cause
    if not cause or outcome.status != "failed" or (outcome.divergence and outcome.divergence.is_cause):
        return []
    error = next((rank.error for rank in outcome.ranks if rank.rank == cause.rank), None)
    chain: list[Cause | Error] = [cause, *chain_of(error.after if error else None)]
    return [each for each in chain if not each.type.endswith("InstantiationException")] or chain


def _stacks(outcome: Outcome) -> Iterator[Stack]:
    yield from (error.stack for error in _errors(outcome))
    if outcome.status == "hung":
        yield from (rank.stack for rank in outcome.ranks if rank.status == "hung")
    if (divergence := outcome.divergence) and divergence.is_cause:
        yield from (call.stack for call in divergence.calls)
        yield from ((frame,) for frame in divergence.lines)


def _anchors(stacks: list[Stack], lines: Lines) -> Anchors:
    owns = list(map(lines.own, stacks))
    required = frozenset(mark for own in owns for marks in own[-1:] for mark in marks)
    return Anchors(required, callers=frozenset(mark for own in owns for marks in own for mark in marks))


def _own_check(cause: Cause | Error, program: Program, lines: Lines) -> frozenset[int]:
    """If the job's own code raised the error: that statement, and the conditions that lead to it."""
    if not cause.stack or not (marks := lines.marks(cause.stack[-1])):
        return frozenset()
    statements = {mark_of(node): node for tree in program.trees.values() for node in statements_in(tree)}
    check = statements[max(marks)]
    if not isinstance(check, ast.Raise | ast.Assert) and cause.type != "SystemExit":
        return frozenset()
    return conditions_of([statements[max(each)] for each in lines.own(cause.stack) if each], program)
