"""The two comparisons that findings share with `ddp_repro.checks`. Ranks import this, so it needs nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping


def differing(one: Mapping[str, object], other: Mapping[str, object]) -> list[str]:
    """The names whose values differ, or that only one has. Two NaNs are alike."""
    return [name for name in {**one, **other} if not are_alike(one.get(name), other.get(name))]


def are_alike(one: object, other: object) -> bool:
    return one == other or (one != one and other != other)


class Coverage:
    """How often some readers, such as ranks or workers, saw each sample."""

    def __init__(self, seen: Iterable[Iterable[Hashable]]) -> None:
        self.counts: Counter[Hashable] = Counter()
        self.readers: Counter[Hashable] = Counter()
        for samples in map(list, seen):
            self.counts.update(samples)
            self.readers.update(set(samples))
        self.total = sum(self.counts.values())
        self.distinct = len(self.counts)
        self.repeats_by_others = sum(self.readers.values()) - self.distinct
        self.repeats_by_the_same = self.total - self.distinct - self.repeats_by_others

    @property
    def shared(self) -> int:
        """How many samples more than one reader saw."""
        return sum(count > 1 for count in self.readers.values())

    def faults(self, expected: Counter[Hashable]) -> dict[str, list[Hashable]]:
        return {
            "never seen": list(expected - self.counts),
            "seen more than once": [sample for sample in self.counts - expected if sample in expected],
            "not expected": [sample for sample in self.counts if sample not in expected],
        }
