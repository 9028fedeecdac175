"""Gathers what the checks found, what they covered, and what they could not."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..history.audit import place_of
from ..outcomes.model import Finding, Stack


@dataclass
class Results:
    found: dict[object, Finding] = field(default_factory=dict)
    checked: dict[str, None] = field(default_factory=dict)
    unchecked: dict[str, None] = field(default_factory=dict)

    def add(
        self, check: str, what: str, cure: str, ranks: Iterable[int], stack: Stack, step: int | None = None
    ) -> None:
        """A fault shows again in each epoch, so only the first at each line is kept."""
        finding = Finding(check, f"{what[0].upper()}{what[1:]}.\n{cure}", tuple(sorted(ranks)), stack, step)
        self.found.setdefault((check, place_of(stack)), finding)

    def cover(self, what: str) -> None:
        self.checked[what] = None

    def skip(self, what: str, why: str) -> None:
        self.unchecked[f"{what}, since {why}"] = None
