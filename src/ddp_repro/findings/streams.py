"""Finds repeated and lost samples where there are no indices: in a stream, or in what goes into DDP.

Real data has some equal samples, so only an overlap far beyond that counts.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..history.audit import Audit, Pass, Replica, place_of
from ..history.counting import Coverage
from ..outcomes.model import Stack
from ..outcomes.phrases import count_of, name_ranks
from .epochs import Epoch, two_begin_alike
from .results import Results

_FEWEST_TO_TELL, _FEWEST_REPEATS = 4, 8
_BEYOND_CHANCE = 5


def check_stream(epoch: Epoch, is_everyone: bool, results: Results) -> None:
    first = epoch.first
    if not any(first.contents):
        results.skip("samples", "the stream's batches hold no tensor, array, number or text")
        return
    for rank, each in sorted(epoch.passes.items()):
        _check_workers(rank, each, epoch, results)
    for team in epoch.teams():
        _check_ranks(team, results)
    if is_everyone and first.size and all(each.is_whole for each in epoch.passes.values()):
        _check_length(epoch, first.size, results)
    else:
        why = "its epoch did not run to the end" if first.size else "it has no quick __len__"
        results.skip("samples that the stream never gives", why)


def _by_worker(each: Pass) -> list[list[int]]:
    found = defaultdict(list)
    for worker, content in zip(each.makers, each.contents, strict=True):
        found[worker].append(content)
    return list(found.values())


def _overlap(orders: Sequence[Sequence[int]], natural: int, padding: int = 0) -> Coverage | None:
    coverage = Coverage(orders)
    least = max(_FEWEST_REPEATS + padding, _BEYOND_CHANCE * natural, coverage.total / 10)
    is_too_much = coverage.repeats_by_others >= least or two_begin_alike(orders, _FEWEST_TO_TELL)
    return coverage if is_too_much else None


def _looked_at(coverage: Coverage, passes: Sequence[Pass]) -> str:
    is_part = any(len(each.contents) < each.samples for each in passes)
    return (
        f"{coverage.shared:,} of the {'first ' if is_part else ''}{coverage.distinct:,} samples in an epoch"
    )


def _check_workers(rank: int, each: Pass, epoch: Epoch, results: Results) -> None:
    orders = _by_worker(each)
    if len(orders) > 1 and (coverage := _overlap(orders, Coverage(orders).repeats_by_the_same)):
        results.add(
            "samples_repeated",
            f"{_looked_at(coverage, [each])} came from more than one of rank {rank}'s {each.workers} workers",
            "Each worker runs its own copy of the stream. Split it by torch.utils.data.get_worker_info().",
            epoch.passes,
            _code_of(each),
            each.first_step,
        )


def _check_ranks(team: Epoch, results: Results) -> None:
    first, passes = team.first, list(team.passes.values())
    natural = sum(Coverage(_by_worker(each)).repeats_by_the_same for each in passes)
    coverage = _overlap([each.contents for each in passes], natural, len(passes) * first.batch_size)
    if coverage and not team.slices_its_batches():
        results.add(
            "samples_repeated",
            f"{_looked_at(coverage, passes)} were trained on by more than one of {name_ranks(team.passes)}",
            "No sampler splits an IterableDataset, and neither does Lightning. Split it by rank in __iter__.",
            team.passes,
            first.stack,
            first.first_step,
        )


def _code_of(stream: Pass) -> Stack:
    at = stream.samplers[0].at
    return (at,) if at and not at.is_installed else ()


def _check_length(epoch: Epoch, size: int, results: Results) -> None:
    """A filter makes a stream shorter than it says too, but hardly by just such a factor."""
    first, ranks = epoch.first, len(epoch.passes)
    total = sum(each.samples for each in epoch.passes.values())
    factors = {ranks, first.workers, ranks * first.workers} - {0, 1}
    counts_samples = first.samples > first.batches
    if counts_samples and any(abs(total * factor - size) <= size / 50 for factor in factors):
        results.add(
            "samples_dropped",
            f"the stream says that it has {size:,} samples, and all ranks together got {total:,}",
            "It seems to be split twice. Split it once, among all workers of all ranks.",
            epoch.passes,
            _code_of(first) or first.stack,
            first.first_step,
        )


def check_inputs(audits: Mapping[int, Audit], results: Results) -> None:
    """For a job that makes its batches by hand."""
    alike: dict[object, dict[int, Replica]] = defaultdict(dict)
    for rank, audit in audits.items():
        for number, replica in audit.replicas.items():
            if len(replica.members) > 1 and replica.inputs and not audit.exchanges_parts_of_samples:
                alike[replica.members, place_of(replica.stack), number][rank] = replica
    for replicas in alike.values():
        orders = [[each.content for each in replica.inputs] for replica in replicas.values()]
        batches = count_of(min(map(len, orders)), "batch", "batches")
        results.cover(f"{batches} that went into DDP")
        if coverage := _overlap(orders, Coverage(orders).repeats_by_the_same):
            results.add(
                "samples_repeated",
                f"{coverage.shared:,} of the first {coverage.distinct:,} batches went into the model"
                f" on more than one of {name_ranks(replicas)}",
                "Add the rank to the seed that picks the batches, or split the data.",
                replicas,
                replicas[min(replicas)].called_at,
                0,
            )
