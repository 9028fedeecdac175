"""Every way in which two runs differ, whether by chance or not."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from math import inf
from statistics import quantiles
from typing import NamedTuple

from ..outcomes.phrases import count_of, first_line
from .model import Difference, Trace
from .training import compare_training

_SLOWER, _LEAST_SECONDS, _FEWEST_TIMES = 1.3, 0.005, 8
_REWORDED = 0.7
_VARYING = re.compile(r"\S*/\S+|0x[0-9a-f]+|\d+(\.\d+)?")

Key = tuple[str, str]


class Comparison(NamedTuple):
    differences: dict[Key, Difference]
    """The earliest of each kind, on any rank."""
    blurred_from: float


def compare(one: Trace, other: Trace) -> Comparison:
    are_whole, blurred_from = one.ending[0] == other.ending[0], inf
    found = [
        *_findings(one, other, are_whole),
        *(_warnings(one, other) if are_whole or one.has_passed else ()),
    ]
    for rank in one.audits.keys() & other.audits.keys():
        in_training, blurred = compare_training(
            one.audits[rank], other.audits[rank], one.has_torch_of(other), are_whole
        )
        found += in_training
        blurred_from = min(blurred_from, blurred)
    if are_whole:
        found += [*_steps(one, other), *_files(one, other), *_step_time(one, other)]
    else:  # all that a run which ended early lacks would follow from that
        step = min(_steps_of(each) for each in (one, other) if not each.has_passed)
        found.append(Difference("status", "", step, one.ending[1], other.ending[1]))
    earliest: dict[Key, Difference] = {}
    for each in sorted(found, key=lambda each: each.order):
        earliest.setdefault(each.key, each)
    return Comparison(earliest, blurred_from)


def _findings(one: Trace, other: Trace, are_whole: bool) -> Iterator[Difference]:
    mine, theirs = ({each.check: each for each in reversed(run.outcome.findings)} for run in (one, other))
    for check in sorted(mine.keys() ^ theirs.keys()):
        finding, without = (mine[check], other) if check in mine else (theirs[check], one)
        if are_whole or without.has_passed:
            words = (run[check].summary if check in run else "no such finding" for run in (mine, theirs))
            yield Difference("findings", check, finding.step, *words)


def _steps_of(run: Trace) -> int:
    return max((rank.steps for rank in run.outcome.ranks), default=0)


def _steps(one: Trace, other: Trace) -> Iterator[Difference]:
    sizes = [(_steps_of(run), len(run.outcome.ranks)) for run in (one, other)]
    if sizes[0] != sizes[1] and one.has_passed:
        words = (f"{count_of(steps, 'step')} on {count_of(ranks, 'rank')}" for steps, ranks in sizes)
        yield Difference("steps", "", min(sizes)[0], *words)


def _files(one: Trace, other: Trace) -> Iterator[Difference]:
    for name in sorted({*one.files, *other.files}):
        before, after = (run.files.get(name, "not written") for run in (one, other))
        if before != after:
            yield Difference("files", name, None, before, after)


def _warnings(one: Trace, other: Trace) -> Iterator[Difference]:
    """Only new ones. One that was merely reworded is not new."""
    old = {_gist(words) for audit in one.audits.values() for words in audit.warnings}
    for words, step in (pair for audit in other.audits.values() for pair in audit.warnings.items()):
        gist = _gist(words)
        if gist not in old and not any(SequenceMatcher(None, gist, each).ratio() > _REWORDED for each in old):
            yield Difference(
                "warnings", " ".join(gist), step, "no such warning", first_line(*words.split(": ", 1))
            )


def _gist(words: str) -> tuple[str, ...]:
    return tuple(_VARYING.sub("", words).split()[1:25])


def _step_time(one: Trace, other: Trace) -> Iterator[Difference]:
    before, after = _seconds_a_step(one), _seconds_a_step(other)
    if not (before and after):
        return
    quicker, slower = sorted((before, after))
    if slower > max(_SLOWER * quicker, quicker + _LEAST_SECONDS):
        yield Difference("step_time", "", None, *(f"{1000 * each:.0f} ms" for each in (before, after)))


def _seconds_a_step(run: Trace) -> float | None:
    """A quick one, since whatever else the machine does only adds time."""
    optimizers = run.audits[min(run.audits)].optimizers if run.audits else []
    checks = max((each.checks for each in optimizers), key=len, default=[])
    seconds = [(later.time - each.time) / (later.at - each.at) for each, later in pairwise(checks)]
    return quantiles(seconds)[0] if len(seconds) >= _FEWEST_TIMES else None
