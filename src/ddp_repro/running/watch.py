"""Follows a running job until it ends, is stuck, or runs out of time."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event

from ..inrank.ddp_inrank import EVENTS
from ..launching.job import Job
from ..watching.conclusion import Ending
from ..watching.detector import Detector
from ..watching.events import EventReader
from ..watching.failures import fails_the_job, is_beyond_repair
from ..watching.journals import note_progress
from ..watching.leftovers import output_bytes, trim_outputs
from ..watching.processes import Processes
from ..watching.threads import look_at_everyone, look_at_workers
from ..watching.tracker import Tracker
from .keepers import Keepers

_TICK, _BETWEEN_STACKS = 0.1, 1.0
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
        self._patience = job.timeout if job.is_patient else None
        self._end_by = end_by if job.is_patient else min(end_by, self._deadline + _LONGEST_SERVER_START)
        self._progress: object = None
        self._next_stacks = time.monotonic() + _BETWEEN_STACKS
        self._tracker = Tracker(folder, processes)

    def until_the_end(self, interrupted: Event | None, on_tick: Callable[[], None]) -> Ending:
        with open(self._folder / EVENTS, "rb", buffering=0) as log:
            events = EventReader(log)
            lost_at = math.inf
            while True:
                self._wait()
                if interrupted and interrupted.is_set():
                    raise KeyboardInterrupt
                quiet = self._tracker.update(events)
                on_tick()
                self._renew_deadline()
                now = time.monotonic()
                if self._processes.all_ended:
                    return Ending("ended", now)
                everyone = self._processes.followed()
                failing = [process for process in everyone if fails_the_job(process, everyone, is_over=False)]
                is_lost = any(is_beyond_repair(process, everyone) for process in failing)
                lost_at = min(lost_at, now) if is_lost else math.inf
                if self._detector.stuck and not (failing and self._detector.supervised):
                    for process in self._processes.running():
                        look_at_workers(process, self._processes, self._folder, patience=1.0)
                    return Ending("stuck", now)
                if now >= min(self._deadline, self._end_by, lost_at + self._reaction_time):
                    look_at_everyone(self._processes, self._folder, patience=1.0)
                    return Ending("stuck" if self._detector.stuck else "cut_short", now)
                if now >= self._next_stacks and not self._detector.stuck:  # a signal may leave no stack
                    look_at_everyone(self._processes, self._folder, patience=_TICK)
                    self._next_stacks = time.monotonic() + _BETWEEN_STACKS
                if quiet and not self._keepers.awaits_server:
                    horizon = min(max(self._deadline - now, _SHORTEST_HORIZON), _LONGEST_HORIZON)
                    self._detector.look(self._keepers.pids, horizon)
                else:
                    self._detector.reset()
                trim_outputs(self._folder, self._processes)

    def _renew_deadline(self) -> None:
        if self._patience is not None:
            note_progress(self._folder, self._processes)
            progress = [
                (each.progress, output_bytes(self._folder, each)) for each in self._processes.followed()
            ]
            if progress != self._progress:
                self._progress, self._deadline = progress, time.monotonic() + self._patience

    def _wait(self) -> None:
        if self._detector.stuck and not self._detector.supervised:
            return
        began, for_server = time.monotonic(), self._keepers.awaits_server
        self._keepers.serve(_TICK)
        if for_server:  # a server's start is not the job's time
            self._deadline += time.monotonic() - began
