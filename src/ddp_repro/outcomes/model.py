"""What a run showed, as data."""

from __future__ import annotations

import linecache
import pickle
import re
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct

Status = Literal["passed", "failed", "hung", "timed_out", "running"]
"""Only a job that is inspected on a cluster can still be running."""

_LIBRARY_FILE = re.compile(
    r"^<|/lib(64)?/python3\.\d+t?/(?!site-packages|dist-packages)"
    r"|/ddp-repro-packages/|-packages/(torch|torchmetrics|lightning|pytorch_lightning|lightning_\w+"
    r"|transformers|accelerate|hydra|jsonargparse|_pytest|pluggy)/"
)

# Installed, or a checkout. A project's folder or a conda environment may be named torch too.
_TORCH_FILE = re.compile(r"(-packages|/pytorch)/torch/|/torch/(distributed|autograd)/")


@lru_cache(maxsize=4096)
def _is_library(file: str) -> bool:
    return bool(_LIBRARY_FILE.search(file))


class Frame(Struct, frozen=True):
    file: str
    line: int
    function: str

    @property
    def in_library(self) -> bool:
        return _is_library(self.file)

    @property
    def in_torch(self) -> bool:
        return bool(_TORCH_FILE.search(self.file))

    @property
    def is_installed(self) -> bool:
        """In any package, also one that may be the user's own."""
        return self.in_library or "-packages/" in self.file

    @property
    def source(self) -> str:
        linecache.checkcache(self.file)
        return linecache.getline(self.file, self.line).strip()


Stack = tuple[Frame, ...]
"""The outermost frame first."""


class Error(Struct, frozen=True):
    type: str
    message: str
    bases: tuple[str, ...] = ()
    stack: Stack = ()
    after: Error | None = None
    """The exception that led to this one."""


def is_nccl(backend: str | None) -> bool:
    return "nccl" in (backend or "")


class Leaving(Struct, frozen=True):
    seconds: float
    stack: Stack = ()
    """Where it exited or destroyed its group. Empty at the end of its script."""


class Rank(Struct, frozen=True, kw_only=True):
    rank: int
    status: Status
    node: str | None = None
    """On a cluster, its machine."""
    pid: int | None = None
    world_size: int | None = None
    backend: str | None = None
    versions: dict[str, str] = {}
    error: Error | None = None
    """Why it failed: its exception, or else its signal or exit code."""
    echo: bool = False
    """Whether it failed only because another process had."""
    exit_code: int | None = None
    signal: str | None = None
    killed_by: Frame | None = None
    seconds: float | None = None
    """When it failed or ended, from the start of the run."""
    stack: Stack = ()
    """Where it failed, or where it stood when the harness ended it."""
    last_seen: Stack = ()
    """Where it stood shortly before a signal killed it, if that left no stack."""
    other_threads: tuple[Stack, ...] = ()
    workers: tuple[Stack, ...] = ()
    """Where its DataLoader's busy workers stood, if it was waiting for a batch."""
    steps: int = 0
    batches: int = 0
    collectives: int = 0
    since_collective: float | None = None
    """Seconds from the start of its last collective to its end, or to the last look at it."""
    cut_short: Literal["epochs", "loop"] | None = None
    """What `max_steps` ended."""
    held_up: Error | None = None
    """An exception that cannot get out, because a `finally`, `with` or `except` on its way is waiting."""
    left: Leaving | None = None
    """When it stopped taking part, if that was without an error."""
    note: str | None = None
    output: str = ""
    warm: bool = False
    pickled_value: bytes | None = None

    @property
    def has_gone(self) -> bool:
        """Without an error, so that it will make no further call."""
        return self.status == "passed" or self.left is not None

    @property
    def value(self) -> Any:
        """What the function returned on this rank."""
        return None if self.pickled_value is None else pickle.loads(self.pickled_value)


class Cause(Struct, frozen=True):
    rank: int | None
    """None when the fault lies with a launcher, or with the job as a whole."""
    type: str
    message: str
    stack: Stack = ()


class Call(Struct, frozen=True, kw_only=True):
    """What some ranks did at the point of a divergence."""

    ranks: tuple[int, ...]
    op: str | None
    """None if they never called. `stack` is then where they were instead."""
    shapes: tuple[tuple[int, ...], ...] = ()
    dtype: str | None = None
    root: int | None = None
    """For `send` and `recv`, the other rank."""
    group: tuple[int, ...] = ()
    step: int | None = None
    stack: Stack = ()
    """For a metric, that of its `self.log`, also if the sync came later."""
    metric: str | None = None
    sync_dist: bool = False
    """False for a torchmetrics object, which syncs by itself."""
    hook: str | None = None
    thread: str | None = None
    """None for the main thread."""
    in_signal_handler: bool = False
    handling: Error | None = None


Kind = Literal[
    "extra_call", "more_calls", "earlier_call", "skipped", "out_of_data", "left_loop", "arguments", "order",
    "threads", "signal_handler", "exception", "different_calls", "late", "ended",
]  # fmt: skip


class Divergence(Struct, frozen=True, kw_only=True):
    """The first call at which the ranks really differ."""

    kind: Kind
    calls: tuple[Call, ...]
    """The likeliest to be at fault first."""
    summary: str
    explanation: str = ""
    lines: Stack = ()
    """The user's lines that decided it, such as an `if` or a `continue`."""
    step: int | None = None
    is_cause: bool = True
    """False if the job failed with an error that may have nothing to do with it."""


class Finding(Struct, frozen=True):
    """A silent fault."""

    check: str
    message: str
    """A line that says what happened, and one with the usual cure."""
    ranks: tuple[int, ...]
    stack: Stack
    """The user's frames. The last is the line to look at."""
    step: int | None = None

    @property
    def summary(self) -> str:
        return self.message.partition("\n")[0]


class Change(Struct, frozen=True):
    name: str
    was: str | None
    now: str


class Outcome(Struct, frozen=True, kw_only=True):
    status: Status
    seconds: float
    cause: Cause | None = None
    """Every failed job has one. A job that did not end has one if a rank is to blame for that."""
    divergence: Divergence | None = None
    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()
    """What was searched for findings."""
    unchecked: tuple[str, ...] = ()
    """What was not, each with the reason."""
    ranks: tuple[Rank, ...] = ()
    launchers: tuple[Rank, ...] = ()
    """Processes that only started ranks: torchrun, or the parent of ddp_spawn."""
    missing: tuple[int, ...] = ()
    """Ranks that others expected, and that nobody started."""
    missing_nodes: tuple[str, ...] = ()
    still_for: float = 0.0
    """On a cluster: for how long every look has found each rank in the same place."""
    notes: tuple[str, ...] = ()
    fake_gpus: int | None = None
    """How many each node was given."""
    changes: tuple[Change, ...] = ()
    """What had to change besides the pinned packages."""
    unmet: tuple[str, ...] = ()
    """What the pinned packages ask of the job's other imports, and did not get."""
    audits: dict[int, bytes] = {}
    """Packed, by rank. Only a run that is to be compared with another has them."""

    @property
    def versions(self) -> dict[str, str]:
        processes = reversed([*self.ranks, *self.launchers])
        return dict(sorted({k: v for process in processes for k, v in process.versions.items()}.items()))

    @property
    def warm(self) -> bool:
        return bool(self.ranks) and all(rank.warm for rank in self.ranks)

    @property
    def values(self) -> list[Any]:
        """What the function returned on each rank. Fails with the report if the run did not pass."""
        __tracebackhide__ = True
        if self.status != "passed":
            raise AssertionError(str(self))
        return [rank.value for rank in self.ranks]

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        del fields["audits"]
        for process in (*fields["ranks"], *fields["launchers"]):
            del process["pickled_value"]
        return {**fields, "versions": self.versions, "warm": self.warm}
