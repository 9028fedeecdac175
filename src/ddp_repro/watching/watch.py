"""Follows a running job until it ends, is stuck, or runs out of time."""

import time
from pathlib import Path
from threading import Event

from ..inrank.ddp_inrank import EVENTS
from ..inrank.ddp_inrank.observing.threads import DUMP_SIGNAL
from ..launching.job import Job
from ..launching.keepers import Keepers
from . import probe
from .conclusion import Ending
from .detector import Detector
from .events import EventReader
from .leftovers import trim_outputs
from .processes import Processes
from .pulse import Pulse

_TICK = 0.1
_LONGEST_SERVER_START = 120.0
_SHORTEST_HORIZON, _LONGEST_HORIZON = 30.0, 1200.0  # torch's default timeout, 1800 s, lies beyond
# Lightning looks at its children every 5 s.
_REACTION_TIME = {"script": 8.0, "torchrun": 3.0, "env": 3.0, "slurm": 3.0}


class Watch:
    def __init__(self, job: Job, folder: Path, processes: Processes, keepers: Keepers, end_by: float) -> None:
        self._folder = folder
        self._processes = processes
        self._keepers = keepers
        self._detector = Detector(folder, processes)
        self._reaction_time = _REACTION_TIME[job.launcher]
        self._deadline = time.monotonic() + job.timeout
        self._end_by = min(end_by, self._deadline + _LONGEST_SERVER_START)
        self._pulse = Pulse(processes)

    def until_the_end(self, interrupted: Event | None = None) -> Ending:
        with open(self._folder / EVENTS, "rb", buffering=0) as log:
            events = EventReader(log)
            failure_seen = False
            while True:
                self._wait()
                if interrupted and interrupted.is_set():
                    raise KeyboardInterrupt
                quiet = self._pulse.take(events)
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

    def _take_last_stacks(self) -> None:
        running = [process for process in self._processes.running_ranks() if not process.stopped]
        probe.ask(self._folder, running, patience=1.0)
        holding_the_gil = [process for process in running if not process.answer and not process.at_meeting]
        if [process for process in holding_the_gil if probe.signal_listener(process, DUMP_SIGNAL)]:
            time.sleep(0.2)
