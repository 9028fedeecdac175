"""Applies the stuck-or-slow rule to a live job, at almost no cost while the job works."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import probe
from .processes import Processes
from .stuck import Activity, Role, roles, stood_still

_WINDOW = 0.3
_PAUSE_AFTER_DOUBT = 0.2
_ANSWER_PATIENCE = 0.1
_PASSIVE_PROGRAMS = {"torch_shm_manag"}


@dataclass(frozen=True)
class _Look:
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
        self.stuck = False

    @property
    def supervised(self) -> bool:
        return self._first is not None and Role.SUPERVISING in self._first.roles.values()

    def reset(self) -> None:
        self._first, self.stuck = None, False

    def look(self, keepers: Iterable[int], horizon: float) -> None:
        """Call while the ranks seem quiet."""
        if time.monotonic() < self._next_look:
            return
        pids = self._pids(keepers)
        # Activity is read before the first answers and after the second, so that it spans both.
        activity = None if self._first else probe.activity_of(pids)
        found = self._roles(pids, horizon)
        if self._first is None:
            if found is not None and activity is not None:
                self._first = _Look(time.monotonic(), found, activity)
            self._next_look = time.monotonic() + (_WINDOW if self._first else _PAUSE_AFTER_DOUBT)
            return
        activity = probe.activity_of(pids)
        verdict = found == self._first.roles and activity is not None
        if verdict and activity is not None:
            still = stood_still(self._first.roles, self._first.activity, activity)
            if still is None or (still and probe.has_stalled_transfer(pids)):
                return
            verdict = still
        if verdict:
            self.stuck = True
            self._next_look = time.monotonic() + _WINDOW
        else:
            self.reset()

    def _pids(self, keepers: Iterable[int]) -> list[int]:
        tree = probe.living_descendants(keepers)
        others = self.bystanders | {proxy for proxy, rank in self._processes.proxies.items() if rank in tree}
        return [
            pid for pid, state in tree.items() if pid not in others and state.name not in _PASSIVE_PROGRAMS
        ]

    def _roles(self, pids: list[int], horizon: float) -> dict[int, Role] | None:
        observed = [process for pid in pids if (process := self._processes.get(pid)) and process.listener]
        if not pids or len(observed) < len(pids):
            return None
        probe.ask(self._folder, observed, _ANSWER_PATIENCE)
        found: dict[int, Role] = {}
        everyone = list(self._processes)
        for process in observed:
            own = roles(process, everyone, time.monotonic(), horizon)
            if own is None:
                return None
            found.update(own)
        return found
