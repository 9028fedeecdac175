"""Matches other people's failures against the catalogue.

Looser than a verdict, since their job reaches a bug by another way than its repro does.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from ..catalogue.index import all_bugs
from ..catalogue.ranges import known, with_lightning, within
from ..catalogue.record import Bug, Case
from ..catalogue.symptoms import functions_of, in_order
from ..outcomes.model import Outcome

_INNERMOST, _TELLING_FRAMES = 2, 4
_ENDS_A_WAIT = re.compile(r"KeyboardInterrupt|timed out|timeout", re.IGNORECASE)
_HOOK = re.compile(r"on_\w+_(start|end)|\w+_step")
_NOT_A_RANK = {"_worker_loop", "launch_agent", "answer_forever"}  # the last is the observer's thread
_LONG_ENOUGH_STILL = 30.0
_BY_TRACEBACK = 3
# Where any rank stands while another is held up.
_COLLECTIVES = {"all_gather", "all_gather_object", "all_reduce", "backward", "barrier", "broadcast"}
_COMMON = {
    *_COLLECTIVES,
    "advance",
    "optimizer_step",
    "_broadcast_sigterm_tensor",
    "on_advance_end",
    "_sync_ddp",
    "result",
    "wait",
}


class Trace(NamedTuple):
    functions: tuple[str, ...]
    """The outermost first."""
    error: str = ""
    """Its type; none in a dump of a live process."""
    message: str = ""
    is_cut: bool = False
    """A traceback that ends before its error."""

    @property
    def is_wait(self) -> bool:
        if self.is_cut or not self.functions:
            return False
        if self.functions[0] == "_bootstrap" or _NOT_A_RANK.intersection(self.functions):
            return False
        return not self.error or bool(_ENDS_A_WAIT.search(f"{self.error} {self.message}"))


@dataclass
class _Candidate:
    bug: Bug
    case: Case
    has_telling_message: bool = False
    has_frames: bool = False
    """All that are left of a traceback that was cut."""
    frames_matched: int = 0
    waits_seen: set[Sequence[str]] = field(default_factory=set)
    waits_elsewhere: bool = False
    in_another_collective: bool = False

    @cached_property
    def waits(self) -> set[Sequence[str]]:
        """Without the hook from which the repro happens to get there."""
        recorded = (self.case.symptom.waits or {}).values()
        return {calls[1:] if calls[1:] and _HOOK.fullmatch(calls[0]) else calls for calls in recorded}

    @cached_property
    def fewest_frames(self) -> int:
        """How many of the innermost a traceback must have. Collectives alone are not enough."""
        through = self.case.symptom.through or ()
        enough = (n for n in range(_INNERMOST, len(through)) if not _COLLECTIVES.issuperset(through[-n:]))
        return len(through) if self.case.other_causes else next(enough, len(through))

    def see(self, trace: Trace) -> None:
        if trace.error and self.case.possible_message:
            self.has_telling_message |= _has_message(trace, self.case.possible_message)
        if self.waits:
            if trace.is_wait:
                found = [calls for calls in self.waits if in_order(calls, trace.functions)]
                self.waits_seen.update(found)
                self.waits_elsewhere |= not found
                self.in_another_collective |= not found and not _COLLECTIVES.isdisjoint(trace.functions)
        elif trace.is_cut:
            through = self.case.symptom.through or ()
            last = through[:-1]  # the cut may have taken the innermost too
            self.has_frames |= len(last) >= _TELLING_FRAMES and in_order(last, trace.functions)
        elif trace.error and _has_message(trace, self.case.symptom.message or ""):
            self.has_telling_message |= self.case.telling_message
            through = self.case.symptom.through or ()
            self.has_frames |= 0 < len(trace.functions) < len(through) and trace.functions[-1] == through[-1]
            depths = range(self.fewest_frames, len(through) + 1)
            matched = (depth for depth in depths if in_order(through[-depth:], trace.functions))
            self.frames_matched = max([self.frames_matched, *matched])

    def score(self, waiting: int) -> tuple[int, int] | None:
        """How strong the kind of match is, and how many frames fit. `waiting` processes were seen to wait."""
        if self.frames_matched:
            return _BY_TRACEBACK, self.frames_matched
        functions = [function for calls in self.waits_seen for function in calls]
        if not set(functions) - _COMMON:
            return None
        if self.waits_seen == self.waits:
            return (2, len(functions)) if len(self.waits_seen) > 1 or not self.waits_elsewhere else None
        # Many have a dump of one rank only; and which collective a peer runs into depends on the job.
        is_enough = (waiting == 1 or self.in_another_collective) and not self.case.other_causes
        return (1, len(functions)) if is_enough else None


def _has_message(trace: Trace, pattern: str) -> bool:
    # In a log, a message may be wrapped, and nothing marks its end.
    message = trace.message.replace("**", "")  # Markdown's bold
    forms = {message, message.partition("\n")[0], message.replace("\n", " ")}
    return any(re.search(pattern, form) for form in forms)


class Suspects(NamedTuple):
    confirmed: list[Bug]
    possible: list[Bug]
    """The log fits these, but would fit other faults as well."""
    ruled_out: list[Bug]
    """By their versions alone."""


@dataclass
class Sightings:
    candidates: list[_Candidate]
    waiting: int

    def suspects(self, versions: Mapping[str, str]) -> Suspects:
        """The best first. Known `versions` rule out the bugs that they do not have."""
        in_range = [each for each in self.candidates if within(versions, known(each.case.affects, versions))]
        confirmed, possible = self._judge(in_range)
        alike = (bug for group in self._judge(self.candidates) for bug in group)
        could_have = {each.bug.id for each in in_range}
        return Suspects(confirmed, possible, [bug for bug in alike if bug.id not in could_have])

    def _judge(self, candidates: Sequence[_Candidate]) -> tuple[list[Bug], list[Bug]]:
        scored = [(score, each) for each in candidates if (score := each.score(self.waiting))]
        scored.sort(key=lambda pair: pair[0], reverse=True)
        # A weaker kind of match is explained by the stronger.
        fitting = [(score, each) for score, each in scored if score[0] == scored[0][0][0]]
        best = [each for score, each in fitting if score == fitting[0][0]]
        # Of bugs that fit equally well, all but one would be a false match.
        if len(_bugs_of(best)) == 1 and not all(each.case.other_causes for each in best):
            return _bugs_of(best), []
        partly = [each for each in candidates if each.has_frames or each.has_telling_message]
        return [], _bugs_of([*(each for _, each in fitting), *partly])


def _bugs_of(candidates: Iterable[_Candidate]) -> list[Bug]:
    return list({each.bug.id: each.bug for each in candidates}.values())


def weigh(traces: Iterable[Trace], bugs: Sequence[Bug]) -> Sightings:
    candidates = [_Candidate(bug, case) for bug in bugs for case in bug.record.case]
    telling = [each for each in candidates if each.case.telling_message or each.case.possible_message]

    @lru_cache(maxsize=256)  # most ranks say the same
    def show_to_all(trace: Trace) -> None:
        for candidate in candidates if trace.functions else telling:
            candidate.see(trace)

    waiting = 0
    for trace in traces:
        waiting += trace.is_wait
        show_to_all(trace)
    return Sightings(candidates, waiting)


def match_outcome(outcome: Outcome) -> Suspects:
    if outcome.status == "passed" or (outcome.status == "running" and outcome.still_for < _LONG_ENOUGH_STILL):
        return Suspects([], [], [])
    versions = with_lightning(outcome.versions)
    used = [bug for bug in all_bugs() if versions.keys() >= set(bug.affected_packages)]
    # An outcome has whole stacks, so a message without its frames is of another fault.
    sightings = weigh(_traces_of(outcome), [bug for bug in used if _parts_alike(bug, outcome)])
    sightings.candidates = [each for each in sightings.candidates if each.score(sightings.waiting)]
    return sightings.suspects(versions)


def _parts_alike(bug: Bug, outcome: Outcome) -> bool:
    kind = outcome.divergence and outcome.divergence.kind
    return outcome.status == "failed" or kind in (None, "different_calls", *bug.record.divergence)


def _traces_of(outcome: Outcome) -> Iterator[Trace]:
    for rank in (*outcome.ranks, *outcome.launchers):
        if rank.error and not rank.echo and rank.error.stack:
            yield Trace(tuple(functions_of(rank.error)), rank.error.type, rank.error.message)
    for rank in outcome.ranks:
        if rank.stack and outcome.status != "failed":
            yield Trace(tuple(frame.function for frame in rank.stack))
