"""Follows one command's processes, for as long as they run, and keeps its view in the shared folder."""

import math
import os
import random
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from ..errors import UsageError
from ..history.model import pack
from ..launching.launchers import Command
from ..outcomes.model import Outcome, is_nccl
from ..outcomes.secrets import Secrets
from ..watching.audits import read_audits
from ..watching.conclusion import Ending, conclude
from ..watching.detector import Detector
from ..watching.failures import LONGEST_DEATH
from ..watching.journals import note_progress, read_histories
from ..watching.leftovers import collect_leftovers
from ..watching.processes import Processes
from ..watching.threads import look_at_everyone
from ..watching.tracker import Tracker
from .abridging import abridged
from .attempts import latest_attempt, on_one_clock
from .merge import END_HUNG, SHORTEST_HANG, hung_for
from .place import Place
from .scratch import Scratch
from .view import HEARTBEAT, Clock, View, ViewFile, read_views

_TICK, _BETWEEN_STACKS = 0.25, 2.0
_FEW_RANKS = 16
_HORIZON = 300.0  # as under `run`, with its default deadline
LAST_WORDS = 3.0
"""How long ranks may outlive the command before the watcher leaves."""


class Exit(NamedTuple):
    pid: int
    code: int
    time: float


class Signalled(NamedTuple):
    name: str
    time: float


class Watcher:
    def __init__(
        self, shared: Path, scratch: Scratch, place: Place, root: int, end_hung: float | None, audit: bool
    ) -> None:
        self.news: SimpleQueue[Exit | Signalled] = SimpleQueue()
        self.ended_the_job = False
        self._shared, self._scratch, self._place, self._end_hung = shared, scratch, place, end_hung
        self._audit = audit
        self._file = ViewFile(shared, place.node)
        self._secrets = Secrets(os.environ.items(), sys.argv[1:])  # ours ends with the job's command
        self._processes = Processes(1)
        self._processes.kept(root, 0, warm=False, proxy=0)
        self._root = next(iter(self._processes))
        self._tracker = Tracker(scratch.folder, self._processes)
        self.detector = Detector(scratch.folder, self._processes)
        self._started = self._stacks_since = time.monotonic()
        self._clock = Clock(_boot_id(), self._started)
        self._recent: deque[View] = deque([View(place=place, seconds=0.0)], maxlen=8)
        self._before_signal: View | None = None
        self._stuck: tuple[float, float] | None = None
        self._last_stuck: tuple[float, float] | None = None
        self._written: object = None
        self._next_write = self._next_stacks = self._next_poll = 0.0
        self._complained = False

    def follow(self) -> None:
        while True:
            self._take_news()
            quiet = self._tracker.update(self._scratch.events)
            now, left_at = time.monotonic(), self._root.ended_at
            over = left_at is not None and (self._processes.all_ended or now > left_at + LAST_WORDS)
            if self._before_signal and self._age > self._before_signal.seconds + LONGEST_DEATH:
                self._before_signal = None
            view = self._before_signal or self._look(quiet)
            self._publish(replace(view, seconds=self._age, ended=over, clock=self._clock))
            if over:
                return
            if self._end_hung is not None and not self._before_signal:
                self._end_if_hung(view, self._end_hung)
            self._scratch.tidy(self._processes)

    @property
    def _age(self) -> float:
        return time.monotonic() - self._started

    def _take_news(self) -> None:
        with suppress(Empty):
            news = self.news.get(timeout=_TICK)
            while True:
                if isinstance(news, Exit):
                    self._processes.exited(*news)
                elif not self._before_signal:
                    self._before_signal = replace(self._view_before(news.time), ended_by=news.name)
                news = self.news.get_nowait()

    def _view_before(self, signalled_at: float) -> View:
        """The job may have had the signal a moment sooner, and on another node sooner still."""
        age = signalled_at - self._started
        view = next((v for v in reversed(self._recent) if v.seconds < age - _TICK), self._recent[0])
        return replace(view, stuck=self._stuck_just_before(age) or view.stuck)

    def _stuck_just_before(self, age: float) -> tuple[float, float] | None:
        return self._last_stuck if self._last_stuck and age - self._last_stuck[1] < _BETWEEN_STACKS else None

    def _look(self, quiet: bool) -> View:
        processes = self._processes
        if quiet and not any(is_nccl(process.backend) for process in processes):
            self.detector.look([os.getpid()], _HORIZON)
        else:
            self.detector.reset()
        if still := self.detector.still:
            self._stuck = self._last_stuck = (still[0] - self._started, still[1] - self._started)
        else:
            self._stuck = None
        if self._age >= self._next_stacks:
            self._next_stacks = self._age + _BETWEEN_STACKS
            look_at_everyone(processes, self._scratch.folder, patience=0.5)
        note_progress(self._scratch.folder, processes)
        collect_leftovers(self._scratch.folder, processes, self._secrets)
        only_launches = self._place.is_torchrun or any(p.is_rank and not p.is_root for p in processes)
        command = Command([], {}, self._place.task or 0, is_rank=not only_launches)
        ending = Ending("ended" if processes.all_ended else "cut_short", time.monotonic())
        outcome = conclude(processes, [command], None, ending, self._started)
        stacks, last = [each.stack for each in outcome.ranks or outcome.launchers], self._recent[-1]
        if stacks != [each.stack for each in last.ranks or last.launchers] or not any(stacks):
            self._stacks_since = ending.time
        joins = [process.joined_at - self._started for process in processes if process.joined_at]
        sizes = [p.world_size or (p.arrival.world_size if p.arrival else 0) for p in processes if p.is_rank]
        view = View(
            place=self._place,
            seconds=self._age,
            ranks=outcome.ranks,
            # A launcher's exit code over an abort in shutdown is excused.
            launchers=() if outcome.status == "passed" and outcome.ranks else outcome.launchers,
            expected_ranks=max(sizes, default=0),
            joined_at=min(joins, default=None),
            stuck=self._stuck or self._stuck_until_a_peer_died(outcome),
            same_stacks_for=ending.time - self._stacks_since,
        )
        self._recent.append(view)
        return view

    def _stuck_until_a_peer_died(self, outcome: Outcome) -> tuple[float, float] | None:
        """A hung job is not ended on all nodes at the same instant."""
        failed = [rank for rank in outcome.ranks if rank.error]
        if not (failed and all(rank.echo for rank in failed)):
            return None
        return self._stuck_just_before(min(rank.seconds or 0.0 for rank in failed))

    def _publish(self, view: View) -> None:
        stuck_for = view.stuck[1] - view.stuck[0] if view.stuck else 0.0
        # Often at first, so that a hang soon shows; but in a large job, a short wait for a peer is no news.
        is_small = view.expected_ranks <= _FEW_RANKS or len(view.ranks) >= view.expected_ranks
        stage = math.ceil(min(stuck_for, 3 * SHORTEST_HANG) / (_TICK if is_small else SHORTEST_HANG / 4))
        stage = stage if is_small or stuck_for >= SHORTEST_HANG / 2 else 0
        statuses = [
            (each.status, bool(each.stack), bool(each.held_up)) for each in (*view.ranks, *view.launchers)
        ]
        gist = (statuses, stage, view.expected_ranks, view.joined_at, view.ended, view.ended_by)
        if gist != self._written or view.seconds >= self._next_write:
            self._written, self._next_write = gist, view.seconds + HEARTBEAT
            view = replace(view, stuck=view.stuck if stage else None, histories=self._histories(view))
            error = self._file.write(replace(view, audits=self._audits(view)), self._age)
            if error and not self._complained:
                self._complained = True
                complain(f"cannot write to {self._shared} ({error.strerror})")

    def _histories(self, view: View) -> dict[int, bytes]:
        """After a signal the view is an earlier one, and so they are as they were then."""
        until = self._started + (self._before_signal or view).seconds
        histories = read_histories(self._scratch.folder, view.ranks, until, self._secrets)
        return {rank: pack(history) for rank, history in histories.items()}

    def _audits(self, view: View) -> dict[int, bytes]:
        audits = read_audits(self._scratch.folder, view.ranks if self._audit else (), self._secrets)
        return {rank: pack(abridged(audit)) for rank, audit in audits.items()}

    def _end_if_hung(self, own: View, patience: float) -> None:
        if not own.stuck or own.stuck[1] - own.stuck[0] < patience or self._age < self._next_poll:
            return
        with suppress(UsageError):
            views = on_one_clock(latest_attempt(read_views(self._shared)))
            # Spread out, since every watcher of a large job reads every view.
            self._next_poll = self._age + 1 + random.random() * len(views) / 10
            if hung_for(views, more_may_start=False) >= max(patience, SHORTEST_HANG):
                self._before_signal, self.ended_the_job = replace(own, ended_by=END_HUNG), True
                self._publish(self._before_signal)
                _tell("no rank can go on, so the job is ended")
                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        process.kill()


def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return os.urandom(16).hex()


def complain(problem: str) -> None:
    _tell(f"{problem}; the job goes on")


def _tell(news: str) -> None:
    # The job's log may be on a full disk. Text left in a buffer would then change the exit code.
    with suppress(OSError):
        os.write(2, os.fsencode(f"ddp-repro: {news}\n"))
