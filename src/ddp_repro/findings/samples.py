"""Finds samples that several ranks train on, or none, in a dataset with indices."""

from collections import defaultdict
from collections.abc import Sequence

from ..history.audit import Pass, place_of
from ..history.counting import Coverage
from ..outcomes.phrases import count_of, name_ranks
from .epochs import Epoch, kept_alike, two_begin_alike
from .results import Results

_FEWEST_TO_TELL = 4
_DATA_DIFFERS = (
    "each rank holds other data. If those are shares of one dataset, the sampler splits them again"
)

_Kept = Sequence[Sequence[tuple[int, int]]]


def check_samples(epoch: Epoch, is_everyone: bool, results: Results) -> None:
    """`is_everyone` if no rank that could hold a share is missing."""
    if is_everyone:
        _check_shares(epoch, results)
    for team in epoch.teams():
        kept = kept_alike(team.passes.values())
        coverage = Coverage([sample for sample, _ in each] for each in kept)
        is_same = _is_same_data(team, kept)
        if is_same and _are_too_many(team, kept, coverage) and not team.slices_its_batches():
            _tell_repeats(team, coverage, results)
        elif _is_split_twice(team):
            _tell_split_twice(team, results)
        elif is_same is None and coverage.repeats_by_others:
            results.skip("repeated samples", "nothing shows whether the ranks hold the same dataset")
        elif is_same is False and team.first.splitters:
            results.skip("samples that are never seen", _DATA_DIFFERS)
        elif _total(team) >= (team.first.size or 0) and not coverage.repeats_by_the_same:
            continue
        elif odd := next((each for each in team.first.samplers if each.draws or not each.is_standard), None):
            results.skip("samples that are never seen", f"{odd.name} may leave some out on purpose")


def _is_same_data(team: Epoch, kept: _Kept) -> bool | None:
    """Whether an index means the same sample on every rank. None if that cannot be told."""
    passes = team.passes.values()
    contents: dict[int, list[int]] = defaultdict(list)
    for each in kept:
        for sample, content in dict(each).items():
            contents[sample].append(content)
    shared = [found for found in contents.values() if len(found) > 1]
    agreed = {found[0] for found in shared if len(set(found)) == 1} - {0}
    if len(agreed) >= max(len(shared) / 2, min(_FEWEST_TO_TELL, max(len(contents) // 4, 2))):
        return True
    fingerprints = {each.fingerprint for each in passes}
    if 0 not in fingerprints:
        return len(fingerprints) == 1
    # A sampler that splits the data among all of them says that it is the same.
    if len({each.size for each in passes}) == 1 and all(
        each.splitters and each.splitters[0].shards == len(passes) for each in passes
    ):
        return True
    differ = sum(len(set(found)) > 1 for found in shared)
    return False if differ and not any(each.draws for each in passes) else None


def _are_too_many(team: Epoch, kept: _Kept, coverage: Coverage) -> bool:
    first, ranks = team.first, len(team.passes)
    if _is_one_partition(team):
        return False
    if two_begin_alike([[sample for sample, _ in each] for each in kept], _FEWEST_TO_TELL):
        return True
    if any(sampler.draws for sampler in first.samplers):
        return False
    is_standard = all(sampler.is_standard for sampler in first.samplers)
    padding = ranks - 1 if is_standard else ranks * first.batch_size - 1
    if all(each.is_whole for each in team.passes.values()):
        padding = min(padding, max(_total(team) - (first.size or 0), 0))
    if coverage.repeats_by_others <= padding or coverage.repeats_by_the_same > padding:
        return False
    # Repeated augmentation gives each chosen sample to several ranks on purpose.
    reads_all = all(each.samples + each.batch_size > (each.size or 0) for each in team.passes.values())
    return is_standard or reads_all or coverage.shared <= coverage.distinct * 3 / 4


def _is_one_partition(team: Epoch) -> bool:
    """Then whatever comes twice is padding, or is in the dataset twice."""
    passes = team.passes.values()
    if not all(
        len(each.samplers) == 1 and each.splitters and each.samplers[0].is_standard for each in passes
    ):
        return False
    samplers = [each.samplers[0] for each in passes]
    orders = {(each.shards, each.shuffles and (each.seed, each.epoch)) for each in samplers}
    is_one_order = len(orders) == len({(each.cut, each.size) for each in passes}) == 1
    return is_one_order and len({each.shard for each in samplers}) == len(samplers)


def _total(team: Epoch) -> int:
    return sum(each.samples for each in team.passes.values())


def _tell_repeats(team: Epoch, coverage: Coverage, results: Results) -> None:
    first, ranks, cure = team.first, team.passes, _cure(team)
    is_estimate = any(each.level for each in ranks.values())

    def told(count: int) -> str:
        return f"about {round(count, 2 - len(str(count))):,}" if is_estimate else f"{count:,}"

    shared, seen = (round(n * _total(team) / coverage.total) for n in (coverage.shared, coverage.distinct))
    what = f"{told(shared)} of {told(seen)} samples in an epoch were trained on by more than one rank"
    if coverage.total == coverage.distinct * len(ranks):
        what = f"{name_ranks(ranks)} all trained on the same {count_of(first.samples, 'sample')} in an epoch"
    results.add("samples_repeated", what, cure, ranks, first.stack, first.first_step)
    size = first.size or 0
    is_one_epoch = all(each.is_whole for each in ranks.values()) and _total(team) < 2 * size
    if is_one_epoch and size - seen >= max(size / 20, size - _total(team) + 1) and first.splitters:
        what = f"{told(size - seen)} of {size:,} samples were not trained on by any rank in that epoch"
        results.add(
            "samples_dropped", what, "The repeats took their place.", ranks, first.stack, first.first_step
        )


def _cure(team: Epoch) -> str:
    splitters = [each.splitters[0] for each in team.passes.values() if each.splitters]
    if len(splitters) < len(team.passes):
        return "Nothing splits the data. Give the loader a DistributedSampler, or let Lightning add one."
    if (
        len({each.shard for each in splitters}) < len(splitters)
        or len({each.shards for each in splitters}) > 1
    ):
        return "Give each rank's sampler its global rank, and the world size as num_replicas."
    if len({each.cut for each in team.passes.values()}) > 1:
        return "The ranks chose different subsets. Give random_split a generator with one seed on every rank."
    if len({each.epoch for each in splitters}) > 1:
        return "The samplers are in different epochs. Call set_epoch() on every rank."
    return (
        "The ranks shuffle differently before they split the data. Give the sampler one seed on every rank."
    )


def _is_split_twice(team: Epoch) -> bool:
    passes = team.passes.values()
    if not all(each.splitters for each in passes):
        return False
    if all(map(_has_two_splits, passes)):
        return len({tuple(s.shard for s in each.splitters[1:]) for each in passes}) == len(passes)
    cuts = {each.cut for each in passes if each.cut}
    has_one_whole = len(cuts) == len(passes) and len({whole for whole, _ in cuts}) == 1
    return has_one_whole and all(sampler.is_standard for sampler in team.first.samplers)


def _has_two_splits(each: Pass) -> bool:
    """A sampler of the job's own may know its rank and yet split nothing, so its count must show it."""
    if len(each.splitters) < 2:
        return False
    outer, inner, *_ = each.splitters
    share = (each.size or 0) / (outer.shards or 1) / (inner.shards or 1)
    return outer.is_standard or (each.is_whole and each.samples <= share + each.batch_size)


def _tell_split_twice(team: Epoch, results: Results) -> None:
    first, (outer, *inner) = team.first, team.first.splitters
    size = (first.size or 0) if inner else sum(each.size or 0 for each in team.passes.values())
    holder = f"{inner[0].name} gives each rank a share" if inner else "each rank holds a share of the data"
    results.add(
        "samples_dropped",
        f"{size - size // (outer.shards or 1):,} of {size:,} samples are left out of each epoch: "
        f"{holder}, and {outer.name} splits that again",
        "Split the data once. In Lightning, use_distributed_sampler=False keeps your own split.",
        team.passes,
        first.stack,
        first.first_step,
    )


def _check_shares(epoch: Epoch, results: Results) -> None:
    first = epoch.first
    # A rank that never steps still reads its share, and DDP uses its gradients.
    idle = (each for rank in epoch.audits.keys() - epoch.passes.keys() for each in epoch.audits[rank].passes)
    passes = [
        *epoch.passes.values(),
        *(each for each in idle if place_of(each.stack) == place_of(first.stack)),
    ]
    splitters = [each.splitters[0] for each in passes if each.splitters]
    if len(splitters) < len(passes) or len({each.shards for each in splitters}) > 1:
        return
    shards, read, size = splitters[0].shards or 1, len({each.shard for each in splitters}), first.size or 0
    if read < shards and splitters[0].is_standard:
        results.add(
            "samples_dropped",
            f"{size - size * read // shards:,} of {size:,} samples are left out of each epoch: "
            f"the sampler makes {shards} shares, and the job reads {read}",
            "Start a rank for each share, and give its sampler its global rank and the real world size.",
            epoch.passes,
            first.stack,
            first.first_step,
        )
