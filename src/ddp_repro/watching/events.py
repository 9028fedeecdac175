"""What processes tell about themselves: the controller's reading of `inrank`'s events and answers."""

from typing import BinaryIO, Literal

import msgspec
from msgspec import Struct

from ..outcomes.model import Error, Stack


class Wait(Struct, frozen=True):
    on: Literal["lock", "shared", "poll", "epoll", "transfer", "child", "file", "sleep", "signal"]
    """`shared` is a lock that other processes may hold. A `transfer` reads, writes or accepts."""
    seconds: float | None = None
    """Until it times out by itself."""
    address: int = 0
    fds: tuple[int, ...] = ()
    child: int = 0
    """0 for any."""


class Thread(Struct, frozen=True):
    id: int
    stack: Stack = ()
    wait: Wait | None = None
    name: str = ""
    handling: Error | None = None
    """The exception in whose `except`, `finally` or `with` it stands."""


class Answer(Struct, frozen=True):
    time: float
    threads: tuple[Thread, ...]


class Python(Struct, frozen=True):
    """What it takes to read a process's stacks from outside."""

    minor: int
    thread_state: int
    thread_ident: int


class Arrival(Struct, frozen=True):
    """A process's arrival at a rendezvous."""

    port: int
    rank: int | None
    world_size: int
    expires: float


class Event(Struct, frozen=True):
    kind: Literal[
        "started", "listening", "imported", "scratch",
        "rank", "task", "calling", "returned", "cut_short", "skipped_compiling",
        "joining", "rendezvous", "rendezvous_over", "creating", "created", "joined", "left",
        "handles_signals", "signalled", "terminated",
        "raised", "swallowed", "finished", "exiting", "replaced", "exited", "heeded",
    ]  # fmt: skip
    pid: int
    """The process that the event is about."""
    time: float
    launch: int | None = None
    by: int = 0
    """The process that started or signalled it."""
    python: Python | None = None
    ancestors: tuple[int, ...] = ()
    command: tuple[str, ...] = ()
    variables: int = 0
    is_fork: bool = False
    is_piped: bool = False
    is_pooled: bool = False
    is_actor: bool = False
    may_restart: bool = False
    rank: int | None = None
    local_rank: int | None = None
    world_size: int | None = None
    backend: str | None = None
    arrival: Arrival | None = None
    thread: int = 0
    threads: tuple[int, ...] = ()
    expires: float | None = None
    error: Error | None = None
    stack: Stack = ()
    cleanly: bool = False
    to_the_end: bool = False
    folder: str = ""
    signal: int = 0
    code: int = 0
    versions: dict[str, str] = {}


class EventReader:
    def __init__(self, log: BinaryIO) -> None:
        self._log = log
        self._unfinished = b""

    def new_events(self) -> list[Event]:
        *lines, self._unfinished = (self._unfinished + self._log.read()).split(b"\n")
        events = []
        for line in lines:
            try:
                events.append(msgspec.json.decode(line, type=Event))
            except msgspec.ValidationError:
                raise
            except msgspec.DecodeError:  # cut short by a full disk, which `run` reports
                continue
        return events
