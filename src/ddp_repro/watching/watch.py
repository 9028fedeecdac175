"""Follows a running job until it ends, is stuck, or runs out of time."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from ..inrank.ddp_inrank import EVENTS
from ..inrank.ddp_inrank.observing.threads import DUMP_SIGNAL
from ..launching.job import Job
from ..launching.keepers import Keepers
from . import probe
from .conclusion import Ending
from .detector import Detector
from .events import EventReader
from .leftovers import trim_outputs
from .processes import Process, Processes

_TICK = 0.1
_QUIET_CPU_SHARE = 0.25
_LONGEST_SERVER_START = 120.0
_SHORTEST_HORIZON, _LONGEST_HORIZON = 30.0, 1200.0  # torch's default timeout, 1800 s, lies beyond
# Lightning looks at its children every 5 s.
_REACTION_TIME = {"script": 8.0, "torchrun": 3.0, "env": 3.0, "slurm": 3.0}


@dataclass(frozen=True)
class _CpuReading:
    time: float
    seconds: float


class Watch:
    def __init__(self, job: Job, folder: Path, processes: Processes, keepers: Keepers, end_by: float) -> None:
        self._folder = folder
        self._processes = processes
        self._keepers = keepers
        self._detector = Detector(folder, processes)
        self._reaction_time = _REACTION_TIME[job.launcher]
        self._deadline = time.monotonic() + job.timeout
        self._end_by = min(end_by, self._deadline + _LONGEST_SERVER_START)
        self._cpu: dict[Process, _CpuReading] = {}

    def until_the_end(self) -> Ending:
        with open(self._folder / EVENTS, "rb", buffering=0) as log:
            events = EventReader(log)
            failure_seen = False
            while True:
                self._wait()
                quiet = self._refresh(events)
                now = time.monotonic()
                if self._processes.all_ended:
                    return Ending("ended", now)
                if not failure_seen and any(process.failed for process in self._processes):
                    failure_seen = True
                    self._end_by = min(self._end_by, now + self._reaction_time)
                if self._detector.stuck and not (failure_seen and self._detector.supervised):
                    return Ending("stuck", now)
                time_left = min(self._deadline, self._end_by) - now
                if time_left <= 0:
                    self._take_last_stacks()
                    return Ending("stuck" if self._detector.stuck else "cut_short", now)
                if quiet and not self._keepers.awaits_server:
                    horizon = min(max(self._deadline - now, _SHORTEST_HORIZON), _LONGEST_HORIZON)
                    self._detector.look(self._keepers.pids, horizon)
                else:
                    self._detector.reset()
                trim_outputs(self._folder, self._processes)

    def _wait(self) -> None:
        if self._detector.stuck and not self._detector.supervised:
            return
        began, for_server = time.monotonic(), self._keepers.awaits_server
        self._keepers.serve(_TICK)
        if for_server:  # a server's start is not the job's time
            self._deadline += time.monotonic() - began

    def _refresh(self, events: EventReader) -> bool:
        """Bring the processes up to date, and tell whether they all seem to be waiting."""
        # States first: whatever a process said before it died is then among the events.
        states = {process: probe.state_of(process.pid) for process in self._processes.running_ranks()}
        news = events.new_events()
        for event in news:
            self._processes.apply(event)
        quiet = [self._note(process, state) for process, state in states.items()]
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
            now - last.time, _TICK
        )

    def _note_death(self, process: Process, state: probe.State | None, now: float) -> None:
        if state:
            self._processes.exited(process.pid, os.waitstatus_to_exitcode(state.wait_status), now)
            return
        # Whoever reaped it is about to say how it ended.
        process.vanished_at = process.vanished_at or now
        if now - process.vanished_at > 2 and not process.is_root:
            self._processes.exited(process.pid, None, process.vanished_at)

    def _take_last_stacks(self) -> None:
        running = [process for process in self._processes.running_ranks() if not process.stopped]
        probe.ask(self._folder, running, patience=1.0)
        holding_the_gil = [process for process in running if not process.answer and not process.at_meeting]
        if [process for process in holding_the_gil if probe.signal_listener(process, DUMP_SIGNAL)]:
            time.sleep(0.2)
