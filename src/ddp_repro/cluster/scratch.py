"""A watcher's private folder on its own node, which must not grow over days."""

import os
import time
from contextlib import suppress
from pathlib import Path

from ..inrank.ddp_inrank import EVENTS
from ..watching import probe
from ..watching.events import EventReader
from ..watching.failures import fails_the_job
from ..watching.processes import Processes

_BETWEEN_TIDYINGS = 20.0
_MOST_EVENT_BYTES = 2**20
_MOST_ENDED_RANKS = 64


class Scratch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._log = (folder / EVENTS).open("rb", buffering=0)
        self.events = EventReader(self._log)
        self._next_tidying = 0.0

    def tidy(self, processes: Processes) -> None:
        """Every DataLoader worker of every epoch leaves events and files."""
        is_full = self._log.tell() > _MOST_EVENT_BYTES
        if time.monotonic() < self._next_tidying and not is_full:
            return
        self._next_tidying = time.monotonic() + _BETWEEN_TIDYINGS
        with suppress(OSError):  # the disk is full, or a cleaner of old files was here
            if is_full:
                self._renew_log(processes)
            files = [file for file in self.folder.iterdir() if file.name.partition(".")[0].isdecimal()]
            processes.read(self.events)  # a file may be of a program that came and went since the last look
            living = probe.living_descendants([os.getpid()]).keys()
            everyone = processes.followed()
            processes.forget(
                living, _MOST_ENDED_RANKS, lambda each: fails_the_job(each, everyone, is_over=True)
            )
            wanted = {str(pid) for pid in (*living, *(process.pid for process in processes.followed()))}
            for file in files:
                if file.name.partition(".")[0] not in wanted:
                    file.unlink()

    def _renew_log(self, processes: Processes) -> None:
        fresh = (self.folder / f"{EVENTS}.new").open("wb+", buffering=0)
        os.replace(fresh.name, self.folder / EVENTS)
        time.sleep(0.2)  # for a writer that has just opened the old one
        processes.read(self.events)
        self._log.close()
        self._log, self.events = fresh, EventReader(fresh)
