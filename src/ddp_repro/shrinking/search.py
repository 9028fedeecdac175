"""Tries edits, and keeps those after which the program still has its fault."""

import ast
import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import HarnessError, Unavailable
from .fault import Fault, Lines
from .program import Program
from .sandbox import Run, Sandbox
from .syntax import Edit, mark_of
from .trace import Probed, Trace

_SLOWER, _MORE_SECONDS = 1.5, 2.0


class OutOfTime(Exception):
    pass


class Search:
    def __init__(
        self, sandbox: Sandbox, program: Program, fault: Fault, repeat: int, tell: Callable[[str], None]
    ) -> None:
        """A program has the fault if one of `repeat` runs shows it."""
        self.fault = fault
        self.accepted = [program]
        self.deadline = math.inf
        self.proofs = 1
        """How often a program must show the fault."""
        self.in_vain: set[object] = set()
        """Edits that failed on an earlier program."""
        self._sandbox, self._repeat, self._tell = sandbox, repeat, tell
        self._answered: set[object] = set()
        self._timed_out: set[object] = set()
        """A busy machine may have been the cause, so each of these can be asked about once more."""
        self._seconds: float | None = None
        """Of the quickest program so far. A cut that makes a model or a loop much larger is no gain."""
        self._traced: tuple[Program, Trace] | None = None

    @property
    def best(self) -> Program:
        return self.accepted[-1]

    def shows(self, program: Program, texts: Mapping[Path, str], cold: bool = False) -> Run | None:
        shown, _ = self._ask(program, texts, program.options.timeout, cold)
        return shown

    def accepts(self, candidate: Program) -> bool:
        """If it has the fault, it becomes the best. No question that got an answer is asked again."""
        if not candidate.can_be_written:
            return False
        if candidate.key == self.best.key:
            return True
        if candidate.key in self._answered or candidate.is_doomed(self.best):
            return False
        self._check_time()
        seconds = []
        for _ in range(self.proofs):
            shown, timed_out = self._ask(candidate, candidate.texts, self._timeout())
            if not shown:
                is_open = timed_out and candidate.key not in self._timed_out
                (self._timed_out if is_open else self._answered).add(candidate.key)
                return False
            seconds.append(shown.outcome.seconds)
        self._answered.add(candidate.key)
        self.accepted.append(candidate)
        self._seconds = min(*seconds, self._seconds or math.inf)
        return True

    def take(self, name: str, candidate: Program) -> bool:
        before = self.best
        is_accepted = self.accepts(candidate)
        if self.best is not before:
            self._tell(name)
        return is_accepted

    def reduce(self, name: str, proposed: Iterable[Edit], at_once: int | None = None) -> bool:
        """Tries many edits at once, fewer after a failure and more after a success. True if any is kept."""
        base = self.best
        edits = [edit for edit in proposed if _signature(name, edit) not in self.in_vain]
        kept: Edit = {}
        count, was_accepted = at_once or len(edits), False
        try:
            while edits := [edit for edit in edits if kept.keys().isdisjoint(edit)]:
                count = min(count, len(edits))
                merged = dict(kept)
                for edit in edits[:count]:
                    merged.update(edit if merged.keys().isdisjoint(edit) else {})
                if is_accepted := self.accepts(base.edited(merged)):
                    kept, edits, count = merged, edits[count:], count * 2 if was_accepted else count
                elif count > 1:
                    count //= 2
                else:
                    self.in_vain.add(_signature(name, edits.pop(0)))
                was_accepted = is_accepted
        finally:
            if self.best is not base:
                self._tell(name)
        return self.best is not base

    def trace(self) -> Trace:
        """Of the best program. Probes may change what a job does, so a trace is only a hint."""
        if not (self._traced and self._traced[0] is self.best):
            self._check_time()
            self._traced = self.best, self.trace_of(self.best)
        return self._traced[1]

    def trace_of(self, program: Program) -> Trace:
        probed, timeout = Probed(program), self._timeout()
        with suppress(HarnessError, Unavailable):
            return probed.trace(
                self._sandbox.run(probed.program, probed.program.texts, timeout and 2 * timeout).notes
            )
        return Trace()

    def go_back_to(self, program: Program) -> None:
        del self.accepted[self.accepted.index(program) + 1 :]
        self.in_vain.clear()

    def _ask(
        self, program: Program, texts: Mapping[Path, str], timeout: float | None, cold: bool = False
    ) -> tuple[Run | None, bool]:
        """The run that showed the fault, and whether any run before it ran out of time."""
        timed_out = False
        for _ in range(self._repeat):
            # Cut-down code may wreck its own record, or ask too much of fake GPUs.
            with suppress(HarnessError, Unavailable):
                run = self._sandbox.run(program, texts, timeout, cold)
                if self.fault.is_in(run.outcome, Lines(program, texts, run.paths)):
                    return run, timed_out
                timed_out = timed_out or run.outcome.status == "timed_out"
        return None, timed_out

    def _timeout(self) -> float | None:
        """A cut may have made a loop endless. A fault that shows only at the deadline keeps the user's."""
        given = self.best.options.timeout
        if self._seconds is None or (given and self._seconds >= given):
            return given
        return _SLOWER * self._seconds + _MORE_SECONDS

    def _check_time(self) -> None:
        if time.monotonic() >= self.deadline:
            raise OutOfTime


def _signature(name: str, edit: Edit) -> object:
    node, new = next(iter(edit.items()))
    return name, mark_of(node), ast.dump(node), ast.dump(new) if isinstance(new, ast.AST) else None
