"""Finds replicas whose weights or learning rates differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..history.audit import Audit, Check, Optimizer, Parameter
from ..history.counting import are_alike, differing
from ..outcomes.phrases import count_of, name_ranks, name_some
from . import drift
from .drift import Drift
from .results import Results

_LARGEST_METRIC = 4
_IN_DDP = ("averaged", "frozen", "added")


class _Twins(NamedTuple):
    """One optimizer, on each rank that should have it."""

    optimizers: dict[int, Optimizer]
    members: tuple[int, ...]
    audits: Mapping[int, Audit]

    @property
    def first(self) -> Optimizer:
        return self.optimizers[min(self.optimizers)]

    @property
    def is_in_ddp(self) -> bool:
        return any(each.role in _IN_DDP for each in self.first.parameters)

    def exchanges_as_many_values(self, from_step: int) -> bool:
        """As a loop over the parameters does, or a call with all of them in one tensor."""
        sizes = {self.first.parameters[0].size, sum(each.size for each in self.first.parameters)} - {1}
        every = (each for rank in self.optimizers for each in self.audits[rank].exchanges)
        return any(each.step >= from_step and (each.of_weights or each.size in sizes) for each in every)


def check_weights(audits: Mapping[int, Audit], is_over: bool, results: Results) -> None:
    """`is_over` if every rank ran to its end."""
    if any(each.name == "join" for audit in audits.values() for each in audit.exchanges):
        results.skip("weights", "under Join the ranks make different steps")
        return
    steps = Counter[int]()
    for twins in _twins(audits):
        compared = _replicated(twins, results)
        if not compared or len(twins.members) < 2:
            continue
        steps.update(dict.fromkeys(twins.optimizers, _steps_covered(twins.first)))
        rates_differ = twins.is_in_ddp and _check_rates(twins, results)
        if found := _drift(twins, compared):
            _tell_drift(twins, found, rates_differ, results)
        elif is_over and twins.is_in_ddp and not any(audit.has_gaps for audit in audits.values()):
            _check_step_counts(twins, results)
    if steps:
        results.cover(f"weights over {count_of(max(steps.values()), 'step')}")


def _steps_covered(optimizer: Optimizer) -> int:
    return optimizer.checks[-1].at - optimizer.checks[0].at + 1 if optimizer.checks else 0


def _twins(audits: Mapping[int, Audit]) -> Iterator[_Twins]:
    alike: dict[tuple[frozenset[str], tuple[int, ...], int], dict[int, Optimizer]] = defaultdict(dict)
    for rank, audit in sorted(audits.items()):
        times = Counter[object]()
        for optimizer in audit.optimizers:
            replica = audit.replica_of(optimizer.number)
            kind = frozenset(each.name for each in optimizer.parameters), replica.members if replica else ()
            alike[(*kind, times[kind])][rank] = optimizer
            times[kind] += 1
    for (_, members, _), optimizers in alike.items():
        yield _Twins(optimizers, members or tuple(optimizers), audits)


def _replicated(twins: _Twins, results: Results) -> dict[str, Parameter]:
    """The parameters that must be equal on these ranks."""
    parameters = twins.first.parameters
    if twins.is_in_ddp and twins.exchanges_as_many_values(from_step=1):
        results.skip("weights", "the job seems to average them itself")
        return {}
    outside = _replicated_outside_ddp(twins)
    chosen = {each.name: each for each in parameters if each.role in _IN_DDP or each.name in outside}
    if left := [each for each in parameters if each.name not in chosen]:
        reasons = {"local": "DDP was told to leave them", "sharded": "they are sharded"}
        which = f"the weights of {name_some([each.name for each in left])}" if chosen else "weights"
        results.skip(which, reasons.get(left[0].role, "no DDP holds them, so they may differ on purpose"))
    return chosen


def _replicated_outside_ddp(twins: _Twins) -> set[str]:
    """Model parallelism has other weights on each rank, and needs an exchange of more than a metric."""
    outside = {each.name for each in twins.first.parameters if each.role == "outside"}
    audits = [twins.audits[rank] for rank in twins.optimizers]
    if not outside or len(audits) < 2:
        return set()
    gradients = {each.checks[0].gradients if each.checks else 0.0 for each in twins.optimizers.values()}
    if len(gradients) == 1 and gradients != {0.0} and twins.exchanges_as_many_values(from_step=0):
        return outside  # it averages the gradients itself
    exchanges = [each for audit in audits for each in audit.exchanges]
    if any(each.size > _LARGEST_METRIC or each.of_weights or each.name == "send" for each in exchanges):
        return set()
    if twins.is_in_ddp:
        start = twins.first.weights_in(None)
        return outside.difference(
            *(differing(start, each.weights_in(None)) for each in twins.optimizers.values())
        )
    shares_data = all(any(each.splitters for _, each in audit.epochs()) for audit in audits)
    return outside if shares_data else set()


def _check_rates(twins: _Twins, results: Results) -> bool:
    lowest = min(twins.optimizers)
    firsts = {
        rank: pair
        for rank, other in twins.optimizers.items()
        if (pair := next(filter(_rates_differ, twins.first.beside(other)), None))
    }
    if not firsts:
        return False
    other = min(firsts, key=lambda rank: firsts[rank][0].at)
    mine, theirs = firsts[other]
    one, another = next(pair for pair in zip(mine.rates, theirs.rates, strict=True) if not are_alike(*pair))
    results.add(
        "learning_rates_differ",
        f"the learning rates differ in step {mine.step}: "
        f"{one:g} on rank {lowest}, {another:g} on rank {other}",
        "Step the scheduler on every rank, and give it only values that are the same on all of them.",
        [lowest, *firsts],
        drift.line_that_sets_rates(twins.first),
        mine.step,
    )
    return True


def _rates_differ(pair: tuple[Check, Check]) -> bool:
    one, other = (check.rates for check in pair)
    return one != other and len(one) == len(other) and not all(map(are_alike, one, other))


def _drift(twins: _Twins, compared: Mapping[str, Parameter]) -> Drift | None:
    """The earliest, with every rank that differs from the lowest."""
    may_rejoin = any(each.step for rank in twins.optimizers for each in twins.audits[rank].exchanges)
    found = {
        rank: _drift_between(twins.first, other, compared, may_rejoin)
        for rank, other in twins.optimizers.items()
    }
    drifts = {rank: each for rank, each in found.items() if each}
    earliest = min(drifts.values(), key=lambda each: each.checks[0].at if each.checks else 0, default=None)
    return earliest and earliest._replace(ranks=list(drifts))


def _drift_between(
    one: Optimizer, other: Optimizer, compared: Mapping[str, Parameter], may_rejoin: bool
) -> Drift | None:
    """Where the job exchanges values of its own, weights that `may_rejoin` and do were averaged."""
    pairs = one.beside(other)
    if one.weights == other.weights and all(mine.weights == theirs.weights for mine, theirs in pairs):
        return None
    looks: list[tuple[Check, Check] | None] = [None, *pairs]
    last_equal: dict[str, int] = {}
    first_apart: dict[str, int] = {}
    for index, pair in enumerate(looks):
        mine, theirs = one.weights_in(pair and pair[0]), other.weights_in(pair and pair[1])
        apart = set(differing(mine, theirs))
        for name in mine.keys() & theirs.keys() & compared.keys():
            if name in apart:
                first_apart.setdefault(name, index)
            elif may_rejoin or name not in first_apart:
                last_equal[name] = index
                first_apart.pop(name, None)
    if not first_apart:
        return None
    index = min(first_apart.values())
    names = [name for name in compared if first_apart.get(name) == index]
    before = looks[max(last_equal.get(name, 0) for name in names)]
    equal_in = before[0].step if before else one.checks[0].step - 1 if one.checks else -1
    return Drift([compared[name] for name in names], len(first_apart), looks[index], equal_in, [])


def _tell_drift(twins: _Twins, found: Drift, rates_differ: bool, results: Results) -> None:
    lowest = min(twins.optimizers)
    replica = twins.audits[lowest].replica_of(twins.first.number)
    cure, stack = drift.explain(found, twins.first, replica, rates_differ)
    step = found.checks[0].step if found.checks else found.equal_in + 1
    when = f"from step {step}" if found.checks else f"already before step {step}"
    if step > found.equal_in + 1:
        when = f"from a step between {found.equal_in + 1} and {step}"
    share = f"{found.total} of {count_of(len(twins.first.parameters), 'parameter')}"
    results.add(
        "weights_differ",
        f"the weights of rank {lowest} and {name_ranks(found.ranks)} differ {when}, "
        f"first in {name_some([each.name for each in found.parameters])} ({share} in the end)",
        cure,
        [lowest, *found.ranks],
        stack,
        step,
    )


def _check_step_counts(twins: _Twins, results: Results) -> None:
    if not all(rank in twins.audits and twins.audits[rank].replicas for rank in twins.members):
        return
    counts: dict[int, list[int]] = defaultdict(list)
    for rank in twins.members:
        checks: Sequence[Check] = twins.optimizers[rank].checks if rank in twins.optimizers else ()
        counts[checks[-1].at if checks else 0].append(rank)
    if len(counts) > 1:
        fewest, most = min(counts), max(counts)
        results.add(
            "weights_differ",
            f"the weights differ from step {fewest}: {name_ranks(counts[most])} made {count_of(most, 'step')}"
            f" on {name_some([each.name for each in twins.first.parameters])},"
            f" and {name_ranks(counts[fewest])} made {fewest}",
            "DDP shares gradients, not weights. Call optimizer.step() on every rank, equally often.",
            twins.members,
            twins.optimizers[counts[most][0]].stepped_at,
            fewest,
        )
