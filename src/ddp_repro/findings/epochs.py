"""Puts passes over data side by side: one epoch on the ranks that share it out, or one rank's epochs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..history.audit import Audit, Pass, Replica


class Epoch(NamedTuple):
    passes: dict[int, Pass]
    """On every rank that trained on this loader."""
    audits: Mapping[int, Audit]

    @property
    def first(self) -> Pass:
        return self.passes[min(self.passes)]

    def replica(self, rank: int) -> Replica | None:
        return self.audits[rank].replica_of(self.passes[rank].optimizer)

    def teams(self) -> Iterator["Epoch"]:
        """Ranks that must train on different samples. Under model parallelism, some need the same."""
        teams: dict[object, dict[object, int]] = defaultdict(dict)
        for rank, each in sorted(self.passes.items()):
            replica = self.replica(rank)
            if replica and not self.audits[rank].exchanges_parts_of_samples:
                teams[replica.members][rank] = rank
            elif each.splitters:
                teams[None].setdefault(each.splitters[0].shard, rank)
        for team in teams.values():
            if len(team) > 1:
                yield Epoch({rank: self.passes[rank] for rank in team.values()}, self.audits)

    def slices_its_batches(self) -> bool:
        """Every rank may load the same large batch, and give the model its own part of it."""
        firsts = [
            replica.inputs[0] for rank in self.passes if (replica := self.replica(rank)) and replica.inputs
        ]
        is_smaller = all(each.size < self.first.batch_size for each in firsts)
        return is_smaller and len({each.content for each in firsts}) > 1


def across_ranks(audits: Mapping[int, Audit]) -> list[Epoch]:
    alike: dict[object, dict[int, Pass]] = defaultdict(dict)
    for rank, audit in audits.items():
        for name, each in audit.epochs():
            alike[name][rank] = each
    return [Epoch(passes, audits) for passes in alike.values()]


def in_one_run(audit: Audit) -> list[list[Pass]]:
    """The epochs of each loader. With a new optimizer a new run begins, which may well repeat the last."""
    runs, begun = defaultdict(list), Counter[object]()
    epochs = list(audit.epochs())
    spans = [(each.first_step, each.last_step) for _, each in epochs if each.shared_steps]
    for (loader, _, _), each in epochs:
        # A short loader starts again within the epoch of a longer one beside it.
        if not any(first < each.first_step < last for first, last in spans):
            begun[loader, each.first_step] += 1  # one line can make several loaders that run side by side
            runs[loader, each.optimizer, begun[loader, each.first_step]].append(each)
    return list(runs.values())


def kept_alike(passes: Iterable[Pass]) -> list[list[tuple[int, int]]]:
    """The ids and contents of each, thinned as far as the thinnest."""
    passes = list(passes)
    level = max(each.level for each in passes)
    return [each.kept_at(level) for each in passes]


def two_begin_alike(orders: Sequence[Sequence[int]], fewest: int) -> bool:
    """Whether two are the same as far as the shortest goes, with at least `fewest` different samples."""
    length = min(map(len, orders))
    starts = [start for order in orders if len(set(start := tuple(order[:length]))) >= fewest]
    return len(set(starts)) < len(starts)
