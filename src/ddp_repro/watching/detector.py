"""Applies the stuck-or-slow rule to a live job, at almost no cost while the job works."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from . import probe
from .process import Process
from .processes import Processes
from .roles import Role
from .stuck import Activity, Moment, how_it_waits, stood_still
from .threads import look_at_threads
from .wakers import Channels

_WINDOW = 0.3
_PAUSE_AFTER_DOUBT = 0.2
_ANSWER_PATIENCE = 0.1
_PASSIVE_PROGRAMS = {"torch_shm_manag"}


class _Look(NamedTuple):
    time: float
    roles: dict[int, Role]
    activity: dict[int, Activity]


class Detector:
    def __init__(self, folder: Path, processes: Processes) -> None:
        self.bystanders: set[int] = set()
        """Descendants of a keeper that are no part of the job."""
        self._folder = folder
        self._processes = processes
        self._first: _Look | None = None
        self._next_look = 0.0
        self.still: tuple[float, float] | None = None
        """From when to when the job was seen to be stuck."""

    @property
    def stuck(self) -> bool:
        return self.still is not None

    @property
    def supervised(self) -> bool:
        return self._first is not None and Role.SUPERVISING in self._first.roles.values()

    def reset(self) -> None:
        self._first = self.still = None

    def look(self, keepers: Iterable[int], horizon: float) -> None:
        """Call while the ranks seem quiet."""
        began = time.monotonic()
        if began < self._next_look:
            return
        tree = probe.living_descendants(keepers)
        tree = {pid: state for pid, state in tree.items() if pid not in self.bystanders}
        channels = Channels(tree, self._processes)
        # Activity is read before the first stacks and after the second, so that it spans both.
        activity = {} if self._first else probe.activity_of(tree)
        found = self._roles(tree, channels, horizon)
        if self._first is None:
            self._first = _Look(time.monotonic(), found, activity) if found else None
            self._next_look = time.monotonic() + (_WINDOW if self._first else _PAUSE_AFTER_DOUBT)
            return
        still = found == self._first.roles and stood_still(
            found, self._first.activity, probe.activity_of(tree)
        )
        if still is False:
            self.reset()
        elif still and not channels.has_stalled_transfer(tree):
            self.still = self._first.time, began
            self._next_look = time.monotonic() + _WINDOW

    def _roles(self, tree: Mapping[int, probe.State], channels: Channels, horizon: float) -> dict[int, Role]:
        """Of every thread that matters; nothing if one of them has none."""
        processes = self._processes
        moment = Moment(time.monotonic(), horizon, list(processes), frozenset(tree), channels.wakers)
        # The ranks first, since they are the likeliest to be at work.
        queue = sorted(processes.lineage(tree), key=lambda pid: not processes.is_rank(pid))
        found: dict[int, Role] = {}
        for pid in queue:
            if (rank := processes.proxies.get(pid)) and rank in tree:
                queue += {rank}.difference(queue)
            elif tree[pid].name not in _PASSIVE_PROGRAMS:
                process = processes.get(pid) or Process(pid)
                look_at_threads(process, self._folder, _ANSWER_PATIENCE)
                own = how_it_waits(process, moment)
                if own is None:
                    return {}
                found.update(own.roles)
                queue += own.awaits.difference(queue)
        return found
