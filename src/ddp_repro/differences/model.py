"""One run as it is compared, and one way in which two differ."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..history.audit import Audit
from ..outcomes.model import Outcome

ASPECTS = (
    "status", "findings", "samples", "modes", "learning_rates", "random_numbers", "weights", "metrics",
    "steps", "files", "warnings", "step_time",
)  # fmt: skip
"""Within one step, each can be the cause of those after it."""
_CAUSES = ("findings", "samples", "modes", "learning_rates", "random_numbers", "weights")


@dataclass(frozen=True, eq=False)
class Trace:
    outcome: Outcome
    ending: tuple[object, str]
    """What is equal for two runs that ended alike, and its words."""
    audits: Mapping[int, Audit]
    files: Mapping[str, str] = field(default_factory=dict)
    """What kind of file it wrote under each name."""

    @property
    def has_passed(self) -> bool:
        return self.outcome.status == "passed"

    def has_torch_of(self, other: "Trace") -> bool:
        return len({each.outcome.versions.get("torch", "").partition("+")[0] for each in (self, other)}) == 1


@dataclass(frozen=True)
class Difference:
    what: str
    subject: str
    """Which file, metric or loader, where there can be several."""
    step: int | None
    before: str
    after: str
    is_training: bool = field(default=True, kw_only=True)
    """False for samples that were only evaluated."""

    @property
    def key(self) -> tuple[str, str]:
        return self.what, self.subject

    @property
    def order(self) -> tuple[int, int, int]:
        """What a user would ask about first."""
        aspect = ASPECTS.index(self.what)
        is_during_training = 0 < aspect <= ASPECTS.index("metrics")
        return (1, self.step or 0, aspect) if is_during_training else (aspect, 0, 0)

    def as_json(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("what", "subject", "step", "before", "after")}

    def may_cause(self, later: "Difference") -> bool:
        if later.what == "metrics":
            return self.what in _CAUSES
        if later.what in ("weights", "learning_rates", "random_numbers"):
            return self.is_training and self.what in _CAUSES
        return (self.what, later.what) == ("random_numbers", "samples")
