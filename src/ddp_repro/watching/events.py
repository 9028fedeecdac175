"""What processes tell about themselves: the controller's reading of `inrank`'s events and answers."""

from typing import BinaryIO, Literal

import msgspec
from msgspec import Struct

from ..outcomes.model import Error, Stack


class Wait(Struct, frozen=True):
    on: Literal["lock", "socket", "epoll", "child", "file"]
    seconds: float | None = None
    """Until it times out by itself."""


class Thread(Struct, frozen=True):
    id: int
    stack: Stack = ()
    wait: Wait | None = None
    of_torch: bool = False
    of_cuda: Literal["driver", "context"] | None = None
    creates_group: bool = False
    group_expires: float | None = None


class Answer(Struct, frozen=True):
    time: float
    threads: tuple[Thread, ...]
    has_alarm: bool = False
    versions: dict[str, str] = {}


class Meeting(Struct, frozen=True):
    """A process's arrival at a rendezvous."""

    port: int
    rank: int | None
    world_size: int
    expires: float
    stacks: tuple[Stack, ...]
    """The arriving thread's first."""
    has_alarm: bool = False


class Event(Struct, frozen=True):
    kind: Literal[
        "started", "rank", "joining", "meeting", "met", "joined", "returned", "raised", "swallowed",
        "finished", "signalled", "exited", "scratch",
    ]  # fmt: skip
    pid: int
    time: float
    launch: int | None = None
    listener: int | None = None
    forked_from: int | None = None
    rank: int | None = None
    local_rank: int | None = None
    world_size: int | None = None
    backend: str | None = None
    meeting: Meeting | None = None
    error: Error | None = None
    cleanly: bool = False
    is_actor: bool = False
    folder: str = ""
    signal: int = 0
    sender: Stack = ()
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
