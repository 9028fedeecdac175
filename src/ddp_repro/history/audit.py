"""What one rank trained on and what it learnt, as data. Each stack holds only the user's frames."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from ..inrank.ddp_inrank.auditing.passes import is_kept
from ..outcomes.model import Frame, Stack

_SHARED_STEPS_TO_TRAIN = 4

Place = tuple[str, int] | None
"""A line of the user's, alike on every node and for every release."""


def place_of(stack: Stack) -> Place:
    return (os.path.basename(stack[-1].file), stack[-1].line) if stack else None


class Sampler(Struct, frozen=True, gc=False):
    name: str
    at: Frame | None
    is_standard: bool
    """Its order is torch's or Lightning's work."""
    shuffles: bool
    draws: bool
    """It picks at random, so that samples may come twice or never."""
    epoch: int | None
    seed: int | None
    shards: int | None
    shard: int | None


class Batch(Struct, frozen=True, gc=False):
    at: int
    step: int
    order: int
    """A hash of the indices of this batch and of all before it."""
    ids: list[int]
    content: int


class Pass(Struct, gc=False, kw_only=True, omit_defaults=True):
    """One epoch of one loader."""

    stack: Stack
    first_step: int
    samplers: list[Sampler]
    """The outermost first. A stream is its own."""
    size: int | None = None
    is_stream: bool = False
    fingerprint: int = 0
    """Equal for datasets that hold the same. 0 if that cannot be told."""
    cut: tuple[int, int] | None = None
    """For a part of a larger dataset: a hash of the whole, and one of the part."""
    workers: int = 0
    seed: int | None = None
    batches: int = 0
    samples: int = 0
    is_whole: bool = False
    level: int = 0
    """`ids` has at least those that `is_kept` at this level."""
    ids: list[int] = []
    contents: list[int] = []
    """A hash of each kept sample, or 0."""
    makers: list[int] = []
    """For a stream, the worker that gave each kept sample."""
    draws: dict[int, dict[str, int]] = {}
    """By worker: the state of each random generator that its first batch used."""
    own_steps: int = 0
    shared_steps: int = 0
    """Steps for which another loader gave a batch too."""
    last_step: int = 0
    optimizer: int = 0
    noted: list[Batch] = []

    @property
    def trains(self) -> bool:
        is_regular = 2 * self.shared_steps >= self.last_step - self.first_step
        return bool(self.own_steps) or (self.shared_steps >= _SHARED_STEPS_TO_TRAIN and is_regular)

    def kept_at(self, level: int) -> list[tuple[int, int]]:
        """The ids and contents that it would have kept at that level, which is not below its own."""
        pairs = zip(self.ids, self.contents, strict=True)
        return [pair for pair in pairs if not level or is_kept(pair[0], level)]

    @property
    def batch_size(self) -> int:
        return -(-self.samples // max(self.batches, 1))

    @property
    def splitters(self) -> list[Sampler]:
        """The samplers that give this rank only a share."""
        return [each for each in self.samplers if (each.shards or 0) > 1 and each.shard is not None]


Role = Literal["averaged", "frozen", "added", "local", "sharded", "outside"]
"""To DDP: `frozen` when it wrapped the model, `added` afterwards, or left `local` on purpose."""


class Parameter(Struct, frozen=True, gc=False, array_like=True):
    name: str
    role: Role
    replica: int | None
    size: int


class Check(Struct, frozen=True, gc=False, omit_defaults=True):
    """A look at some of an optimizer's parameters, after one of its steps."""

    at: int
    """Among the optimizer's own steps, from 1."""
    step: int
    """Among the rank's, from 0."""
    first: int
    weights: list[float]
    gradients: float
    rates: list[float]
    forwards: tuple[bool, bool]
    """Whether DDP's forward ran for this step, and whether it ran outside `no_sync`."""
    sizes: list[float] = []
    time: float = 0.0
    random: int = 0
    """A hash of the state of torch's generator."""
    in_eval_mode: list[str] | None = None
    """None if they are those of the check before."""


class Optimizer(Struct, gc=False, kw_only=True):
    """One that gets more parameters appears again, with the same number."""

    number: int
    name: str
    stack: Stack
    parameters: list[Parameter]
    weights: list[float]
    """Before its first step."""
    modules: list[str] = []
    """Only in an audit in detail."""
    stepped_at: Stack = ()
    checks: list[Check] = []

    def beside(self, other: "Optimizer") -> list[tuple[Check, Check]]:
        theirs = {check.at: check for check in other.checks}
        return [(check, theirs[check.at]) for check in self.checks if check.at in theirs]

    def weights_in(self, check: Check | None) -> dict[str, float]:
        """None stands for the start."""
        first, weights = (check.first, check.weights) if check else (0, self.weights)
        return {each.name: value for each, value in zip(self.parameters[first:], weights, strict=False)}


class Input(Struct, frozen=True, gc=False):
    at: int
    content: int
    size: int


class Replica(Struct, gc=False, kw_only=True):
    """A DistributedDataParallel."""

    members: tuple[int, ...]
    stack: Stack
    called_at: Stack = ()
    inputs: list[Input] = []


class Exchange(Struct, frozen=True, gc=False):
    """The first call at a site that is neither DDP's own nor a metric's."""

    name: str
    size: int
    step: int = 0
    of_weights: bool = False


class Layout(Struct, frozen=True, gc=False):
    """What Lightning was asked for."""

    name: str
    """That of its cluster environment."""
    devices: int
    nodes: int
    stack: Stack


class Audit(Struct, gc=False, kw_only=True, omit_defaults=True):
    passes: list[Pass] = []
    optimizers: list[Optimizer] = []
    replicas: dict[int, Replica] = {}
    exchanges: list[Exchange] = []
    layouts: list[Layout] = []
    metrics: dict[str, dict[int, float]] = {}
    """The last value of each step."""
    warnings: dict[str, int] = {}
    """With the step in which each came."""
    has_gaps: bool = False

    @property
    def exchanges_parts_of_samples(self) -> bool:
        """As sequence parallelism does, under which the ranks of one DDP read the same batch."""
        return any(each.name in ("all_to_all", "send", "recv") for each in self.exchanges)

    def epochs(self, only_training: bool = True) -> Iterator[tuple[tuple[Place, bool, int], Pass]]:
        """Each with a name that the same pass has on another rank, or in another run."""
        counts = Counter[tuple[Place, bool]]()
        for each in self.passes:
            if each.batches and (each.trains or not only_training):
                loader = place_of(each.stack), each.trains
                yield (*loader, counts[loader]), each
                counts[loader] += 1

    def replica_of(self, optimizer: int) -> Replica | None:
        own = (each for each in self.optimizers if each.number == optimizer)
        numbers = (p.replica for each in own for p in each.parameters if p.replica is not None)
        return self.replicas.get(next(numbers, -1))
