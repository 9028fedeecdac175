"""What one rank did, as data. It is kept in columns, since a cluster has a thousand of these."""

import zlib
from typing import TypeVar

import msgspec
from msgspec import Struct

from ..outcomes.model import Error, Frame, Stack

_Record = TypeVar("_Record", bound=Struct)
Frames = tuple[int, ...]
"""A stack, as indexes into a history's frames."""


class Site(Struct, frozen=True, gc=False, omit_defaults=True):
    """A place that calls are made from."""

    key: int
    """Equal on every rank for the same place."""
    op: str
    stack: Frames = ()
    dtype: str = ""
    total: int = 0
    """How many calls the whole job made here."""
    first_step: int = 0
    thread: str | None = None
    hook: str | None = None
    metric: str | None = None
    logged_at: Frames = ()
    in_signal_handler: bool = False
    handling: Error | None = None
    label: str | None = None
    """A hash of the key of the loop that made the call."""


class Loader(Struct, frozen=True, gc=False):
    key: int
    made_at: Frames = ()
    length: int | None = None


class Channel(Struct, frozen=True, gc=False):
    """A process group, or a sender and a receiver in one. Its members' calls pair up by position."""

    name: str
    members: tuple[int, ...]
    is_pair: bool
    sites: list[Site]
    first: int
    """The position of the first call that is still known. Each list below has an item for each call."""
    site: list[int]
    form: list[int]
    """Equal for calls that can pair: the operation, the size, the dtype and the root."""
    root: list[int]
    shapes: list[str]
    step: list[int]
    loader: list[int]
    """The key of the loader that gave the last batch, or 0."""
    batch: list[int]
    """How many batches that loader had given in its pass."""
    number: list[int]
    """Among all of the rank's calls."""

    @property
    def end(self) -> int:
        return self.first + len(self.site)


class History(Struct, frozen=True, gc=False):
    frames: list[Frame] = []
    channels: dict[str, Channel] = {}
    loaders: list[Loader] = []
    metrics: frozenset[str] = frozenset()
    """All that it has logged."""

    def stack(self, frames: Frames) -> Stack:
        return tuple(self.frames[index] for index in frames)

    def loader(self, key: int) -> Loader | None:
        return next((each for each in self.loaders if each.key == key), None)


class Made(Struct, frozen=True):
    """One call of one rank."""

    history: History
    channel: Channel
    position: int

    @property
    def index(self) -> int:
        return self.position - self.channel.first

    @property
    def previous(self) -> "Made | None":
        """On the same channel, if it is still known."""
        return Made(self.history, self.channel, self.position - 1) if self.index else None

    @property
    def site(self) -> Site:
        return self.channel.sites[self.channel.site[self.index]]

    @property
    def stack(self) -> Stack:
        return self.history.stack(self.site.stack)

    @property
    def asked_at(self) -> Stack:
        """For a metric, where it was logged."""
        return self.history.stack(self.site.logged_at or self.site.stack)

    @property
    def is_sync_dist(self) -> bool:
        return bool(self.site.metric) and not any(frame.function == "_sync_dist" for frame in self.stack)

    @property
    def form(self) -> int:
        return self.channel.form[self.index]

    @property
    def root(self) -> int:
        return self.channel.root[self.index]

    @property
    def number(self) -> int:
        return self.channel.number[self.index]

    @property
    def step(self) -> int:
        return self.channel.step[self.index]

    @property
    def loader(self) -> Loader | None:
        return self.history.loader(self.channel.loader[self.index])

    @property
    def batch(self) -> int:
        return self.channel.batch[self.index]

    def times(self, key: int) -> int:
        """How often the rank had called at that site, up to and with this call."""
        sites, later = self.channel.sites, self.channel.site[self.index + 1 :]
        return sum(s.total for s in sites if s.key == key) - sum(sites[each].key == key for each in later)


def pack(record: Struct) -> bytes:
    """Ranks that did the same get the same bytes for their histories."""
    encoded = msgspec.msgpack.encode(record, order="deterministic" if isinstance(record, History) else None)
    return zlib.compress(encoded, 1)


def unpack(packed: bytes, kind: type[_Record]) -> _Record:
    return msgspec.msgpack.decode(zlib.decompress(packed), type=kind)
