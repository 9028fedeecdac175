"""All that is known about one process of a job."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..outcomes.model import Error, Frame, Stack
from .events import Arrival, Event, Python, Thread

_FRAMEWORKS = ("-packages/torch/", "-packages/lightning", "-packages/pytorch_lightning/", "/multiprocessing/")


class Creation(NamedTuple):
    """A call that makes a group or a store, and has not returned."""

    expires: float | None
    threads_before: frozenset[int]


class Signalling(NamedTuple):
    number: int
    sender: int
    frame: Frame
    first_at: float


class Progress(NamedTuple):
    steps: int = 0
    batches: int = 0
    collectives: int = 0
    last_collective_at: float | None = None


@dataclass(eq=False)
class Process:
    pid: int
    launch: int | None = None
    parent: "Process | None" = None
    """The nearest ancestor that is observed, or that is a root or a rank."""
    ancestors: tuple[int, ...] = ()
    started_at: float = 0.0
    command: tuple[str, ...] = ()
    variables: int = 0
    """A digest of those that it started with, less those that a restart may change."""
    task: Frame | None = None
    """The function that multiprocessing runs in it."""
    is_python: bool = False
    is_fork: bool = False
    is_root: bool = False
    """Started by the harness."""
    is_rank: bool = False
    is_program: bool = False
    """Python that a root or a rank started without being Python itself: a shell, `uv run` or `timeout`."""
    is_piped: bool = False
    """Its output goes into a pipe that its parent made for it."""
    is_pooled: bool = False
    is_actor: bool = False
    """A Ray worker: Ray relays its errors to the driver, and kills it when it is done."""
    may_restart: bool = False
    warm: bool = False
    versions: dict[str, str] = field(default_factory=dict)

    hinted_rank: int | None = None
    """From its variable RANK, or its task's argument `rank`."""
    given_rank: int | None = None
    local_rank: int | None = None
    claimed_rank: int | None = None
    """What it told torch.distributed, for the largest group that it was in."""
    world_size: int | None = None
    backend: str | None = None
    joined_at: float | None = None
    arrival: Arrival | None = None
    at_rendezvous: bool = False
    creating: dict[int, list[Creation]] = field(default_factory=dict)
    """By thread id."""
    torch_threads: set[int] = field(default_factory=set)
    left_group: Event | None = None

    python: Python | None = None
    listener: int | None = None
    threads: tuple[Thread, ...] = ()
    """As last seen, the main one first."""
    last_seen: Stack = ()
    """Of the main thread, at the last look that found it."""
    last_seen_at: float = 0.0
    workers: tuple[Stack, ...] = ()
    progress: Progress = field(default_factory=Progress)
    skipped_compiling: bool = False
    cut_short: Literal["epochs", "loop"] | None = None
    handling: Error | None = None
    handles_signals: bool = False
    """It has set an alarm, or a handler that is not torch's or Lightning's."""
    stopped: bool = False

    calls: bool = False
    returned: bool = False
    finished: Event | None = None
    raised: Error | None = None
    swallowed: Error | None = None
    error_at: float | None = None
    signalled: Signalling | None = None
    terminated: Event | None = None
    """A handler took a SIGTERM."""
    exit_stack: Stack = ()
    reaped_code: int | None = None
    own_exit_code: int | None = None
    """What it said itself. A shell tells nobody how its child ended."""
    is_heeded: bool = False
    """Its parent has looked at its exit code."""
    alive_at: float = 0.0
    ended_at: float | None = None
    vanished_at: float | None = None
    dumped_stack: Stack = ()
    output: str = ""
    value: bytes | None = None

    @property
    def exit_code(self) -> int | None:
        """Negative for a signal."""
        if self.ended_at is None:
            return None
        return self.own_exit_code if self.reaped_code is None else self.reaped_code

    @property
    def finished_cleanly(self) -> bool:
        return self.finished is not None and self.finished.cleanly

    def descends_from(self, ancestor: "Process") -> bool:
        """A process that is not observed, such as a shell, is known only by its pid."""
        if ancestor.pid in self.ancestors or self.parent is ancestor:
            return True
        return self.parent is not None and self.parent.descends_from(ancestor)

    def is_torchs(self, thread: int) -> bool:
        under_way = (creation for nested in self.creating.values() for creation in nested)
        return thread in self.torch_threads or any(thread not in each.threads_before for each in under_way)

    def apply(self, event: Event) -> None:
        self.versions.update(event.versions)
        match event.kind:
            case "started":
                self.started_at = self.alive_at = event.time
                self.is_python, self.is_fork, self.python = True, event.is_fork, event.python
                self.launch, self.command, self.hinted_rank = event.launch, event.command, event.rank
                self.ancestors, self.is_piped = event.ancestors, event.is_piped
                self.variables = event.variables
                self.finished = self.listener = None  # after an exec, the pid is the same
            case "listening":
                self.listener = event.thread
            case "task":
                self.task, self.is_pooled, self.hinted_rank = event.stack[0], event.is_pooled, event.rank
            case "rank":
                self.given_rank, self.local_rank = event.rank, event.local_rank
                self.may_restart, self.started_at = event.may_restart, self.started_at or event.time
            case "calling":
                self.calls = True
            case "skipped_compiling":
                self.skipped_compiling = True
            case "cut_short":
                self.cut_short = "epochs" if event.to_the_end else "loop"
            case "returned":
                self.returned = True
            case "handles_signals":
                setters = (frame.file for frame in event.stack if frame.in_library)
                self.handles_signals |= not any(name in file for file in setters for name in _FRAMEWORKS)
            case _:
                self._apply_to_groups(event)
                self._apply_to_ending(event)

    def _apply_to_groups(self, event: Event) -> None:
        match event.kind:
            case "joining":
                self.claimed_rank = self.claimed_rank if self.world_size else event.rank
                self.is_actor, self.backend = event.is_actor, event.backend or self.backend
                self.left_group = None
            case "rendezvous":
                self.arrival, self.at_rendezvous = event.arrival, True
            case "rendezvous_over":
                self.at_rendezvous = False
            case "creating":
                self.creating.setdefault(event.thread, []).append(
                    Creation(event.expires, frozenset(event.threads))
                )
            case "created" if nested := self.creating.get(event.thread):
                self.torch_threads |= set(event.threads) - nested.pop().threads_before
                self.torch_threads.intersection_update(event.threads)
                if not nested:
                    del self.creating[event.thread]
            case "joined":
                if (event.world_size or 0) >= (self.world_size or 0):
                    self.claimed_rank, self.world_size = event.rank, event.world_size
                self.backend, self.joined_at = event.backend, self.joined_at or event.time
            case "left":
                self.left_group = event

    def _apply_to_ending(self, event: Event) -> None:
        match event.kind:
            case "raised":
                self.raised, self.error_at = event.error, event.time
            case "swallowed" if not self.raised:
                self.swallowed, self.error_at = event.error, event.time
            case "finished" if not self.finished_cleanly:
                self.finished, self.exit_stack = event, event.stack
            case "exiting":
                self.own_exit_code = event.code
                self.exit_stack = self.exit_stack if self.finished else event.stack
            case "replaced":
                self.is_python, self.finished = not event.cleanly, event if event.cleanly else None
            case "signalled" if event.stack and (self.ended_at is None or event.time < self.ended_at):
                first_at = self.signalled.first_at if self.signalled else event.time
                self.signalled = Signalling(event.signal, event.by, event.stack[0], first_at)
            case "terminated":
                self.terminated = event
            case "heeded":
                self.is_heeded = True
