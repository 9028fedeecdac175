"""Reads what a process has written of its history, while it runs or after it has died."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from itertools import dropwhile
from pathlib import Path
from typing import Any, Literal
from zlib import crc32

import msgspec
from msgspec import Struct

from ..history.model import Channel, Frames, History, Loader, Site
from ..inrank.ddp_inrank import ENTRIES, JOURNAL
from ..inrank.ddp_inrank.observing import journal
from ..outcomes.model import Error, Frame, Rank, Stack
from ..outcomes.secrets import Secrets
from .process import Progress
from .processes import Processes

_HEAD = struct.Struct(f"<{journal.OF_ENTRIES}q")
_NUMBER, _TIME, _POSITION, _SITE = range(4)  # the first fields of a `journal.RECORD`
_CALLS_UNDER_WAY = 64
"""A record is written before it is counted, and by any thread."""
# Ranks of one job reach the same line through different ones of these.
_LAUNCHING = ("/launchers/", "/multiprocessing/", "runpy", "<string>", "/trainer/call.py")


class _Entry(Struct, frozen=True):
    number: int
    kind: Literal["channel", "site", "log", "loader"]
    name: str = ""
    members: tuple[int, ...] = ()
    rank: int = 0
    is_pair: bool = False
    op: str = ""
    dtype: str = ""
    first_step: int = 0
    stack: Stack = ()
    thread: str | None = None
    hook: str | None = None
    metric: tuple[str, str] | None = None
    label: str | None = None
    in_signal_handler: bool = False
    handling: Error | None = None


def note_progress(folder: Path, processes: Processes) -> None:
    for process in processes.followed():
        with suppress(OSError, struct.error), open(folder / JOURNAL.format(process.pid), "rb", 0) as file:
            steps, batches, calls, microseconds, _ = _HEAD.unpack(file.read(_HEAD.size))
            process.progress = Progress(steps, batches, calls, microseconds / 1e6 if calls else None)


def read_histories(folder: Path, ranks: Sequence[Rank], until: float, secrets: Secrets) -> dict[int, History]:
    """As they were at the time `until`. A rank whose history is not whole is left out."""
    histories = {}
    for rank in ranks:
        with suppress(OSError, ValueError, KeyError, struct.error, msgspec.DecodeError):
            # In this order, each call finds its entry.
            content = (folder / JOURNAL.format(rank.pid)).read_bytes()
            lines = (folder / ENTRIES.format(rank.pid)).read_bytes().rpartition(b"\n")[0]
            entries = msgspec.json.Decoder(_Entry).decode_lines(lines)
            counters = struct.unpack_from(f"<{journal.COUNTERS_BYTES // 8}q", content)
            # In a second world a process may have another number, which would confuse it with its peers.
            is_itself = all(each.rank == rank.rank for each in entries if each.kind == "channel")
            if rank.world_size and is_itself and not counters[journal.IS_INCOMPLETE]:
                used = counters[journal.CALLS] + _CALLS_UNDER_WAY
                records = journal.RECORD.iter_unpack(
                    content[journal.COUNTERS_BYTES :][: used * journal.RECORD.size]
                )
                whole = sorted(each for each in records if each[_NUMBER] and each[_NUMBER] == each[-1])
                histories[rank.rank] = _Reading(entries, counters, secrets).history(whole, until)
    return histories


class _Reading:
    def __init__(self, entries: Sequence[_Entry], counters: Sequence[int], secrets: Secrets) -> None:
        self._entries = {entry.number: entry for entry in entries}
        self._counts = counters[journal.OF_ENTRIES :]
        self._secrets = secrets
        self._frames: dict[Frame, int] = {}
        self._logs = {entry.metric: entry.stack for entry in self._all("log")}
        self._loaders = {entry.number: self._loader(entry) for entry in self._all("loader")}

    def history(self, records: Sequence[tuple[Any, ...]], until: float) -> History:
        by_channel = defaultdict(list)
        for record in records:
            by_channel[self._entries[record[_SITE]].name].append(record)
        channels = {
            entry.name: self._channel(entry, by_channel[entry.name], until) for entry in self._all("channel")
        }
        metrics = frozenset(self._secrets.hide(metric[0]) for metric in self._logs if metric)
        return History(list(self._frames), channels, list(self._loaders.values()), metrics)

    def _all(self, kind: str) -> list[_Entry]:
        return [entry for entry in self._entries.values() if entry.kind == kind]

    def _channel(self, channel: _Entry, records: list[tuple[Any, ...]], until: float) -> Channel:
        entries = [entry for entry in self._all("site") if entry.name == channel.name]
        totals = {entry.number: self._counts[entry.number] for entry in entries}
        records.sort(key=lambda record: record[_POSITION])
        end = records[-1][_POSITION] + 1 if records else sum(totals.values())
        while records and records[-1][_TIME] > until:
            too_late = records.pop()
            end = too_late[_POSITION]
            totals[too_late[_SITE]] -= 1
        # A rank that goes on while it is read overwrites the oldest.
        records = [each for at, each in enumerate(records, end - len(records)) if each[_POSITION] == at]
        numbers, _, _, sites, steps, loaders, batches, sizes, roots, shapes, _ = (
            [record[column] for record in records] for column in range(11)
        )
        places = {entry.number: place for place, entry in enumerate(entries)}
        # A send pairs with a recv.
        kinds = {e.number: f"{'' if channel.is_pair else e.op} {e.dtype}" for e in entries}
        return Channel(
            name=channel.name,
            members=channel.members,
            is_pair=channel.is_pair,
            sites=[self._site(entry, totals[entry.number]) for entry in entries],
            first=end - len(records),
            site=[places[site] for site in sites],
            form=[
                crc32(f"{kinds[site]} {size} {root}".encode())
                for site, size, root in zip(sites, sizes, roots, strict=True)
            ],
            root=roots,
            shapes=[each.rstrip(b"\0").decode() for each in shapes],
            step=steps,
            loader=[self._loaders[each].key if each in self._loaders else 0 for each in loaders],
            batch=batches,
            number=numbers,
        )

    def _site(self, entry: _Entry, total: int) -> Site:
        metric = entry.metric and self._secrets.hide(entry.metric[0])
        return Site(
            key=_key(_from_the_metric(entry.stack) if metric else entry.stack, entry.op, entry.metric),
            op=entry.op,
            stack=self._indexed(entry.stack),
            dtype=entry.dtype,
            total=total,
            first_step=entry.first_step,
            thread=entry.thread and self._secrets.hide(entry.thread),
            hook=entry.hook,
            metric=metric,
            label=entry.label,
            logged_at=self._indexed(self._logs.get(entry.metric, ())),
            in_signal_handler=entry.in_signal_handler,
            handling=entry.handling,
        )

    def _loader(self, entry: _Entry) -> Loader:
        length = self._counts[entry.number] - 1
        return Loader(_key(entry.stack), self._indexed(entry.stack), None if length < 0 else length)

    def _indexed(self, stack: Iterable[Frame]) -> Frames:
        return tuple(self._frames.setdefault(frame, len(self._frames)) for frame in stack)


def _from_the_metric(stack: Stack) -> Stack:
    """Whatever first asks for a value syncs it, and that may be a progress bar on one rank only."""
    return tuple(dropwhile(lambda frame: frame.function not in ("compute", "update"), stack))


def _key(stack: Stack, *more: object) -> int:
    """Nodes may have the same files in different folders."""
    lines = [(name, frame.line) for frame in stack if (name := _name_unless_launching(frame.file))]
    return int.from_bytes(blake2b(repr((lines, more)).encode(), digest_size=4).digest(), "little") or 1


@lru_cache(maxsize=1024)
def _name_unless_launching(file: str) -> str | None:
    is_a_command = "/bin/" in file and not file.endswith(".py")  # projects keep their scripts in bin/ too
    return None if is_a_command or any(part in file for part in _LAUNCHING) else os.path.basename(file)
