"""Keeps what is known about a job's processes up to date."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from ..inrank.ddp_inrank import EXIT_CODE
from . import probe
from .events import EventReader
from .process import Process
from .processes import Processes

_QUIET_CPU_SHARE = 0.25
_SHORTEST_SPAN = 0.1


class Tracker:
    def __init__(self, folder: Path, processes: Processes) -> None:
        self._folder = folder
        self._processes = processes
        self._cpu: dict[Process, tuple[float, float]] = {}
        """When each one's CPU time was last read, and what it was."""

    def update(self, events: EventReader) -> bool:
        """Bring the processes up to date, and tell whether they all seem to be waiting."""
        # States first: whatever a process said before it died is then among the events.
        looked_at = time.monotonic()
        states = {process: probe.state_of(process.pid) for process in self._processes.running()}
        news = self._processes.read(events)
        # One that has only just appeared may be gone already, and the whole job with it.
        for process in self._processes.running():
            if process not in states and process.is_program and not probe.state_of(process.pid):
                states[process] = None
                news += self._processes.read(events)
        quiet = [
            self._note(process, state, looked_at) or not (process.is_root or process.is_rank)
            for process, state in states.items()
        ]
        self._cpu = {process: self._cpu[process] for process in states.keys() & self._cpu.keys()}
        return all(quiet) and not news and self._processes.all_started

    def _note(self, process: Process, state: probe.State | None, looked_at: float) -> bool:
        now = time.monotonic()
        if state is None or state.dead:
            self._note_death(process, state, now)
            return False
        process.stopped, process.alive_at = state.letter in "Tt", looked_at
        read_at, cpu_seconds = self._cpu.get(process, (now, -math.inf))
        self._cpu[process] = now, state.cpu_seconds
        return state.cpu_seconds - cpu_seconds <= _QUIET_CPU_SHARE * max(now - read_at, _SHORTEST_SPAN)

    def _note_death(self, process: Process, state: probe.State | None, now: float) -> None:
        if state:
            self._processes.exited(process.pid, os.waitstatus_to_exitcode(state.wait_status), now)
            return
        process.vanished_at = process.vanished_at or now
        with suppress(OSError, IndexError):
            process.own_exit_code = (self._folder / EXIT_CODE.format(process.pid)).read_bytes()[0]
        # Whoever reaped it is about to say how it ended, unless that was a shell.
        is_told = process.is_program or (process.own_exit_code is not None and not process.warm)
        if not process.is_root and (is_told or now - process.vanished_at > 2):
            self._processes.exited(process.pid, None, process.vanished_at)
