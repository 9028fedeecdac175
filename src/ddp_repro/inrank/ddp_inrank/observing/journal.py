"""A process's history on disk: counters and a ring of its last collectives, in a mapped file.

The kernel keeps what was written however the process dies. What many calls have in common, such as a stack,
is an entry: one line of JSON in a second file.
"""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import count
from json import dumps
from struct import Struct
from time import monotonic
from types import CodeType, FrameType
from typing import Hashable, Iterable, Iterator

from .. import ENTRIES, JOURNAL
from . import native
from .events import append_line, describe_frames, is_open, run_file

KEPT_CALLS = 2048
MOST_ENTRIES = 4096
SHAPES_BYTES = 48

# The file starts with 64-bit counters. Each entry has one: a site's calls, or a loader's length plus 1.
STEPS, BATCHES, CALLS, LAST_CALL_AT, IS_INCOMPLETE, OF_ENTRIES = range(6)
COUNTERS_BYTES = 8 * (OF_ENTRIES + MOST_ENTRIES)
RECORD = Struct(f"<QdQIQiIqq{SHAPES_BYTES}sQ")
"""Number, time, position in its channel, site, step, loader, batch, size, root, shapes, and the number again.

Numbers start at 1. The two differ in a record that is half written.
"""
NO_ENTRY = -1
_SIZE = COUNTERS_BYTES + KEPT_CALLS * RECORD.size

_described: dict[tuple[int, int], tuple[CodeType, str]] = {}
"""It keeps each code alive, so that no other gets the same id."""


class Journal:
    def __init__(self) -> None:
        self._entries_path = run_file(ENTRIES.format(os.getpid()))
        os.close(create(self._entries_path))
        self._memory = mapped(run_file(JOURNAL.format(os.getpid())), _SIZE)
        self.counters = self._memory[:COUNTERS_BYTES].cast("q")
        self.entries: dict[Hashable, int] = {}
        self.loader, self.batch = NO_ENTRY, 0
        """The loader that gave the last batch, and how many it has given in this pass."""
        # `next` is atomic, so threads need no lock.
        self._entry_numbers, self._call_numbers = count(), count(1)
        self._positions: dict[str, Iterator[int]] = {}

    @property
    def is_crowded(self) -> bool:
        """From here on, only what keeps the counts right is added."""
        return len(self.entries) >= MOST_ENTRIES // 2

    def add_entry(self, key: Hashable, fields: dict[str, object], frames: str = "") -> int:
        """`frames` are those of its stack, as JSON."""
        number = next(self._entry_numbers)
        line = f'{{"number": {number}, "stack": [{frames}], {dumps(fields)[1:]}'
        if number >= MOST_ENTRIES or not append_line(self._entries_path, line):
            raise OSError("no room for an entry")
        self.entries[key] = number
        return number

    def add_call(self, channel: str, site: int, size: int, root: int, shapes: bytes) -> None:
        counters, number, now = self.counters, next(self._call_numbers), monotonic()
        position = next(self._positions.get(channel) or self._positions.setdefault(channel, count()))
        start = COUNTERS_BYTES + number % KEPT_CALLS * RECORD.size
        progress = counters[STEPS], self.loader, self.batch
        RECORD.pack_into(
            self._memory, start, number, now, position, site, *progress, size, root, shapes, number
        )
        counters[OF_ENTRIES + site] += 1
        counters[CALLS], counters[LAST_CALL_AT] = number, int(now * 1e6)


def as_json(frames: Iterable[FrameType]) -> str:
    """The innermost is given first. Stacks share most frames, so each is described once."""
    described = []
    for frame in frames:
        place = id(frame.f_code), frame.f_lasti
        if place not in _described:
            _described[place] = frame.f_code, dumps(describe_frames([(frame, frame.f_lineno)])[0])
        described.append(_described[place][1])
    return ",".join(reversed(described))


def mapped(path: str, size: int) -> memoryview:
    fd = create(path)
    try:
        os.posix_fallocate(fd, 0, size)  # or a full disk would end the job with SIGBUS
        return native.map_file(fd, size)
    finally:
        os.close(fd)


def create(path: str) -> int:
    with suppress(FileNotFoundError):  # after an exec, or a pid's reuse
        os.unlink(path)
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)


_journal: Journal | None = None
_was_tried = False


def current() -> Journal | None:
    """None if it cannot be written. It is tried once, since a history with a gap would mislead."""
    global _journal, _was_tried
    if not _was_tried and is_open():
        _was_tried = True
        with suppress(OSError):
            _journal = Journal()
    return _journal


def start_in_fork() -> None:
    global _journal, _was_tried
    _journal, _was_tried = None, False
