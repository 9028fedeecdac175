"""Finds a shuffle that is the same in each epoch, and a sampler that never learns of the epoch."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from ..history.audit import Audit, Pass, Sampler
from .epochs import in_one_run, kept_alike, two_begin_alike
from .results import Results

_TOO_MANY_FOR_CHANCE = 10


def check_order(audits: Mapping[int, Audit], results: Results) -> None:
    runs = [
        (rank, run) for rank, audit in sorted(audits.items()) for run in in_one_run(audit) if len(run) > 1
    ]
    repeating = [(rank, run) for rank, run in runs if 2 * _same_orders(run) > len(run) - 1]
    for _, run in repeating:
        first, second = next(pair for pair in pairwise(run) if _is_same_shuffle(*pair))
        stuck = _stuck_in_one_epoch([first, second])
        shuffler = next(each for each in (*stuck, *first.samplers) if _is_random(each))
        results.add(
            "same_order_each_epoch",
            f"{shuffler.name} gave the same order in {_same_orders(run) + 1} of {len(run)} epochs",
            "Call its set_epoch(epoch) before each epoch."
            if stuck
            else "It shuffles with the same seed each time. Seed it once, or add the epoch to the seed.",
            {rank for rank, _ in repeating},
            first.stack,
            second.first_step,
        )
    for _, run in () if repeating else runs:
        is_regular = len({each.batches for each in run}) == 1  # a few steps to warm up are no epoch
        for sampler in _stuck_in_one_epoch(run) if is_regular else ():
            # A worker's copy of a stream may count by itself.
            if not (sampler.is_standard or run[0].is_stream):
                results.add(
                    "epoch_not_set",
                    f"{sampler.name} reads its `epoch`, which was {sampler.epoch} in all {len(run)} epochs",
                    "Nothing calls its set_epoch(). Call that yourself before each epoch.",
                    {rank for rank, _ in runs},
                    run[0].stack,
                    run[1].first_step,
                )
    if runs:
        results.cover("the order of the epochs")
    elif any(map(in_one_run, audits.values())):
        results.skip("the order of the epochs", "there was only one")


def _stuck_in_one_epoch(run: Sequence[Pass]) -> list[Sampler]:
    return [
        samplers[0]
        for samplers in zip(*(each.samplers for each in run), strict=False)
        if samplers[0].epoch is not None and len({each.epoch for each in samplers}) == 1
    ]


def _same_orders(run: Sequence[Pass]) -> int:
    """How many epochs had the order of the one before, though they were to be shuffled."""
    return sum(_is_same_shuffle(*pair) for pair in pairwise(run))


def _is_random(sampler: Sampler) -> bool:
    """For the job's own, `draws` is a mere guess from names such as `weights` and `_num_samples`."""
    return sampler.shuffles or (sampler.draws and sampler.is_standard)


def _is_same_shuffle(one: Pass, other: Pass) -> bool:
    if one.batches != other.batches or not any(map(_is_random, one.samplers)):
        return False
    if one.is_stream:
        return two_begin_alike([one.contents, other.contents], _TOO_MANY_FOR_CHANCE)
    if one.fingerprint != other.fingerprint:  # each epoch has its own data
        return False
    kept = kept_alike([one, other])
    contents = [[content for _, content in each] for each in kept]
    if not (one.fingerprint or one.draws or two_begin_alike(contents, 1)):  # other data, by its samples
        return False
    is_certain = any(each.shuffles and each.is_standard for each in _stuck_in_one_epoch([one, other]))
    orders = [[sample for sample, _ in each] for each in kept]
    return two_begin_alike(orders, 2 if is_certain else _TOO_MANY_FOR_CHANCE)
