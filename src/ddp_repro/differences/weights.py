"""Tells a real difference in the weights from rounding.

Training blows rounding up, but only step by step. A real difference comes at once, and is a fair part of
how far the weights have moved.
"""

from collections.abc import Mapping, Sequence
from math import inf, isclose
from statistics import median
from typing import NamedTuple

from ..history.audit import Check, Optimizer
from ..history.counting import are_alike
from ..outcomes.phrases import count_of, name_some
from .model import Difference

_REAL, _REAL_ACROSS_BUILDS = 0.002, 0.05
_SUDDEN = 30
_NOISE_FLOOR, _TINY = 1e-6, 1e-11
_OTHER_START = 1e-3


class Verdict(NamedTuple):
    difference: Difference | None = None
    blurred_from: float = inf
    """The step from which rounding alone has moved them too far apart to compare anything."""


def compare_weights(one: Optimizer, other: Optimizer, is_one_build: bool, is_fresh: bool) -> Verdict:
    """`is_fresh` if no earlier optimizer has left its rounding in the weights."""
    if not (one.checks and other.checks):
        return Verdict()
    if sorted(each.size for each in one.parameters) != sorted(each.size for each in other.parameters):
        before, after = (count_of(sum(p.size for p in each.parameters), "value") for each in (one, other))
        return Verdict(Difference("weights", "", one.checks[0].step, f"{before} are trained", f"{after} are"))
    starts, sizes = (one.weights_in(None), other.weights_in(None)), _sizes(one, one.checks[0])
    apart = [
        n for n in starts[0] if n in starts[1] and abs(starts[0][n] - starts[1][n]) > _OTHER_START * sizes[n]
    ]
    if apart and is_fresh:
        how = f"the initial values of {name_some(apart)} differ"
        return Verdict(_difference(apart[0], starts, one.checks[0].step, how))
    threshold, worst_so_far = _REAL if is_one_build else _REAL_ACROSS_BUILDS, 0.0
    for mine, theirs in one.beside(other):
        gaps = _gaps(one, other, mine, theirs, starts)
        # Where the true gradient is 0, Adam turns rounding into a full step. Few parameters are like that.
        is_exact_so_far = worst_so_far == 0 and is_one_build
        gap = (max if is_exact_so_far else median)(gaps.values()) if gaps else 0.0
        if gap > threshold and (apart or gap < _SUDDEN * worst_so_far):
            return Verdict(blurred_from=mine.step)
        if gap > threshold:
            gaps = {name: each for name, each in gaps.items() if each > threshold}
            sums = one.weights_in(mine), other.weights_in(theirs)
            return Verdict(_difference(next(iter(gaps)), sums, mine.step, _how_far(gaps)))
        # Two Pythons add the same values up to slightly different checksums.
        is_exact = all(
            isclose(*pair, rel_tol=_TINY) for pair in zip(mine.weights, theirs.weights, strict=False)
        )
        worst_so_far = max(worst_so_far, gap, 0.0 if is_exact else _TINY)
    return Verdict()


def _sizes(optimizer: Optimizer, check: Check) -> dict[str, float]:
    return {
        each.name: size for each, size in zip(optimizer.parameters[check.first :], check.sizes, strict=False)
    }


def _gaps(
    one: Optimizer, other: Optimizer, mine: Check, theirs: Check, starts: tuple[dict[str, float], ...]
) -> dict[str, float]:
    """For each parameter that has moved: how far the runs are apart, as a share of that move."""
    here, there, sizes = one.weights_in(mine), other.weights_in(theirs), _sizes(one, mine)
    gaps = {}
    for name in (name for name in here if name in there):
        moved = max(abs(here[name] - starts[0][name]), abs(there[name] - starts[1][name]))
        gap = 0.0 if are_alike(here[name], there[name]) else abs(here[name] - there[name])
        if gap != gap:  # only one is NaN
            gaps[name] = inf
        elif moved > 0:
            gaps[name] = max(gap - _NOISE_FLOOR * sizes[name], 0.0) / moved
    return gaps


def _difference(name: str, sums: Sequence[Mapping[str, float]], step: int, how: str) -> Difference:
    before, after = (each[name] for each in sums)
    return Difference("weights", "", step, f"{name} has the checksum {before:.6g}", f"{after:.6g}; {how}")


def _how_far(gaps: Mapping[str, float]) -> str:
    gap = median(gaps.values())
    return (
        "only one run has a NaN"
        if gap == inf
        else f"the updates of {name_some(list(gaps))} are {gap:.1%} apart"
    )
