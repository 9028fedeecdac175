"""Keeps what differs between the two sides every time, and never between two runs of one side."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product
from math import inf

from .model import Difference, Trace
from .pairwise import Key, compare

_WEIGHTS = ("weights", "")


@dataclass(frozen=True)
class Differences:
    found: list[Difference]
    """The earliest first."""
    noise: dict[Key, float]
    """The step from which each thing differs from itself."""
    blurred_from: float

    def follows(self, difference: Difference) -> bool:
        """Whether an earlier one may be its cause."""
        return any(each.may_cause(difference) for each in self.found[: self.found.index(difference)])


def steady_differences(before: Sequence[Trace], after: Sequence[Trace]) -> Differences:
    noise = noise_in(before, after)
    first, *others = (compare(*pair) for pair in product(before, after))
    found = [
        each
        for key, each in first.differences.items()
        if not is_noise(each, noise) and all(key in other.differences for other in others)
    ]
    return Differences(found, noise, first.blurred_from)


def noise_in(*sides: Sequence[Trace]) -> dict[Key, float]:
    noise: dict[Key, float] = {}
    for pair in (pair for side in sides for pair in permutations(side, 2)):
        differences, blurred_from = compare(*pair)
        if blurred_from < noise.get(_WEIGHTS, inf):
            noise[_WEIGHTS] = blurred_from
        for key, each in differences.items():
            is_gradual = each.what in ("samples", "learning_rates", "weights", "metrics", "random_numbers")
            noise[key] = min(noise.get(key, inf), (each.step or 0) if is_gradual else 0)
    return noise


def is_noise(difference: Difference, noise: dict[Key, float]) -> bool:
    """Once the weights vary by chance, so does all that is computed from them, also if two runs agree."""
    causes = [difference.key]
    if difference.what in ("metrics", "learning_rates"):
        causes.append(_WEIGHTS)
    return any((difference.step or 0) >= noise.get(key, inf) for key in causes)
