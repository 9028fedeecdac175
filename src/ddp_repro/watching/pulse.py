"""Keeps what is known about a job's processes up to date."""

import os
import time
from dataclasses import dataclass

from . import probe
from .events import EventReader
from .processes import Process, Processes

_QUIET_CPU_SHARE = 0.25
_SHORTEST_SPAN = 0.1


@dataclass(frozen=True)
class _CpuReading:
    time: float
    seconds: float


class Pulse:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._cpu: dict[Process, _CpuReading] = {}

    def take(self, events: EventReader) -> bool:
        """Bring the processes up to date, and tell whether they all seem to be waiting."""
        # States first: whatever a process said before it died is then among the events.
        states = {process: probe.state_of(process.pid) for process in self._processes.running_ranks()}
        news = events.new_events()
        for event in news:
            self._processes.apply(event)
        quiet = [self._note(process, state) for process, state in states.items()]
        self._cpu = {process: self._cpu[process] for process in states.keys() & self._cpu.keys()}
        return all(quiet) and not news and self._processes.all_started

    def _note(self, process: Process, state: probe.State | None) -> bool:
        now = time.monotonic()
        if state is None or state.dead:
            self._note_death(process, state, now)
            return False
        process.stopped = state.letter in "Tt"
        last = self._cpu.get(process)
        self._cpu[process] = _CpuReading(now, state.cpu_seconds)
        return last is not None and state.cpu_seconds - last.seconds <= _QUIET_CPU_SHARE * max(
            now - last.time, _SHORTEST_SPAN
        )

    def _note_death(self, process: Process, state: probe.State | None, now: float) -> None:
        if state:
            self._processes.exited(process.pid, os.waitstatus_to_exitcode(state.wait_status), now)
            return
        # Whoever reaped it is about to say how it ended.
        process.vanished_at = process.vanished_at or now
        if now - process.vanished_at > 2 and not process.is_root:
            self._processes.exited(process.pid, None, process.vanished_at)
