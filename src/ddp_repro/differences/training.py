"""Compares how one rank trained in two runs."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from math import inf, isclose

from ..history.audit import Audit, Batch, Optimizer, Pass
from ..history.counting import are_alike
from ..outcomes.phrases import count_of, name_some
from .model import Difference
from .weights import compare_weights

_METRIC_TOLERANCE, _METRIC_TOLERANCE_ACROSS_BUILDS = 1e-3, 2e-2
_MEASURES_THE_MACHINE = re.compile(
    r"time(s|r|stamp)?(?![a-z])|timing|per_sec|/(s|secs?|second)(/|$)|speed|throughput|mfu|memory|flops|duration"
)


def compare_training(
    one: Audit, other: Audit, is_one_build: bool, are_whole: bool
) -> tuple[list[Difference], float]:
    """Also returns the step from which rounding hides a difference. `are_whole` if both ended alike."""
    found, blurred_from = list(_samples(one, other, is_one_build, are_whole)), inf
    for place, (mine, theirs) in enumerate(zip(one.optimizers, other.optimizers, strict=False)):
        verdict = compare_weights(mine, theirs, is_one_build, is_fresh=place == 0 or is_one_build)
        blurred_from = min(blurred_from, verdict.blurred_from)
        found += filter(None, [_modes(mine, theirs), _rates(mine, theirs), verdict.difference])
        if verdict.difference:
            found += filter(None, [_random_numbers(mine, theirs, verdict.difference.step or 0)])
    tolerance = _METRIC_TOLERANCE if is_one_build else _METRIC_TOLERANCE_ACROSS_BUILDS
    found += _metrics(one, other, tolerance, are_whole)
    by_rounding = ("weights", "metrics", "learning_rates")  # a schedule may follow a metric
    return [d for d in found if d.what not in by_rounding or (d.step or 0) < blurred_from], blurred_from


def _samples(one: Audit, other: Audit, is_one_build: bool, are_whole: bool) -> Iterator[Difference]:
    mine, theirs = (dict(audit.epochs(only_training=False)) for audit in (one, other))
    for name in (name for name in mine if name in theirs):
        if found := _first_other_batch(mine[name], theirs[name], is_one_build):
            step, *words = found
            before, after = (f"{'epoch' if name[1] else 'pass'} {name[2]}, {each}" for each in words)
            yield Difference("samples", _loader(mine[name]), step, before, after, is_training=name[1])
    if not are_whole or one.has_gaps or other.has_gaps:
        return
    counts = [
        Counter(_loader(each) for each in passes.values() if _is_evaluation(each))
        for passes in (mine, theirs)
    ]
    for loader in sorted({*counts[0], *counts[1]}):
        if counts[0][loader] != counts[1][loader]:
            before, after = (count_of(each[loader], "whole pass", "whole passes") for each in counts)
            last = max(each.first_step for each in (*mine.values(), *theirs.values()))
            yield Difference("samples", loader, last, before, after, is_training=False)


def _is_evaluation(each: Pass) -> bool:
    """A trainer may fetch a batch or two ahead, and so finish a short loader in only one of the runs."""
    return each.is_whole and not each.trains and each.batches > 3


def _loader(each: Pass) -> str:
    at = f" at {each.stack[-1].file.rpartition('/')[2]}:{each.stack[-1].line}" if each.stack else ""
    return f"the {'training loader' if each.trains else 'loader'}{at}"


def _first_other_batch(one: Pass, other: Pass, is_one_build: bool) -> tuple[int, str, str] | None:
    theirs = {batch.at: batch for batch in other.noted}
    for mine, batch in ((batch, theirs[batch.at]) for batch in one.noted if batch.at in theirs):
        step = min(mine.step, batch.step)
        if mine.order != batch.order:
            return step, _indices(mine), _indices(batch)
        if mine.content != batch.content and is_one_build:  # another build may round them otherwise
            return step, _indices(mine), f"{_indices(batch)}, with other values"
    if one.is_whole and other.is_whole and one.samples != other.samples:
        return one.last_step, count_of(one.samples, "sample"), count_of(other.samples, "sample")
    return None


def _indices(batch: Batch) -> str:
    indices = f": indices {' '.join(map(str, batch.ids))}" if batch.ids else ""
    return f"batch {batch.at - 1}{indices}"


def _modes(one: Optimizer, other: Optimizer) -> Difference | None:
    before: list[str] = []
    after: list[str] = []
    in_both = set(one.modules) & set(other.modules)
    for mine, theirs in one.beside(other):
        before = before if mine.in_eval_mode is None else mine.in_eval_mode
        after = after if theirs.in_eval_mode is None else theirs.in_eval_mode
        for now, then, modes in ((after, before, ("train", "eval")), (before, after, ("eval", "train"))):
            if names := _outermost(in_both.intersection(now) - set(then)):
                return Difference(
                    "modes", "", mine.step, *(f"{name_some(names)} in {mode} mode" for mode in modes)
                )
    return None


def _outermost(names: set[str]) -> list[str]:
    return sorted(name for name in names if name.rpartition(".")[0] not in names)


def _rates(one: Optimizer, other: Optimizer) -> Difference | None:
    for mine, theirs in one.beside(other):
        pairs = zip(mine.rates, theirs.rates, strict=False)
        if pair := next((pair for pair in pairs if not _are_close(*pair, tolerance=1e-6, floor=1e-15)), None):
            return Difference("learning_rates", "", mine.step, *(f"{rate:.7g}" for rate in pair))
    return None


def _random_numbers(one: Optimizer, other: Optimizer, until: int) -> Difference | None:
    """They matter only if the steps draw some, and the weights differ too."""
    draws = [check.random != later.random for check, later in pairwise(one.checks)]
    if len(draws) < 2 or 2 * sum(draws) <= len(draws):
        return None
    for mine, theirs in one.beside(other):
        if mine.random != theirs.random and mine.step <= until:
            before = f"torch's generator has the state {mine.random:08x}"
            after = f"{theirs.random:08x}, so dropout and the like draw other numbers"
            return Difference("random_numbers", "", mine.step, before, after)
    return None


def _metrics(one: Audit, other: Audit, tolerance: float, are_whole: bool) -> Iterator[Difference]:
    for name in {**one.metrics, **other.metrics}:
        mine, theirs = one.metrics.get(name, {}), other.metrics.get(name, {})
        if _MEASURES_THE_MACHINE.search(name.lower()) and "loss" not in name.lower():
            continue
        if are_whole and not (mine and theirs):
            words = ("logged" if each else "not logged" for each in (mine, theirs))
            yield Difference("metrics", name, min(mine or theirs), *words)
        apart = (at for at in mine if at in theirs and not _are_close(mine[at], theirs[at], tolerance, 1e-6))
        if (step := next(apart, None)) is not None:
            yield Difference("metrics", name, step, f"{mine[step]:.6g}", f"{theirs[step]:.6g}")


def _are_close(one: float, other: float, tolerance: float, floor: float) -> bool:
    return are_alike(one, other) or isclose(one, other, rel_tol=tolerance, abs_tol=floor)
