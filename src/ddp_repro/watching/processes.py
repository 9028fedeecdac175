"""The processes of a job, put together from their events and their keepers' news."""

from collections.abc import Callable, Collection, Iterator, Mapping

from .events import Event, EventReader
from .probe import State
from .process import Process


class Processes:
    def __init__(self, launches: int) -> None:
        self._launches = launches
        self._by_pid: dict[int, Process] = {}
        self._counted: dict[Process, None] = {}
        self._others: dict[Process, None] = {}
        self.scratch_folders: list[str] = []
        self.store_ports: set[int] = set()
        self.proxies: dict[int, int] = {}
        """The pid of each warm rank that the job started, by the pid that the job knows."""

    def __iter__(self) -> Iterator[Process]:
        """Roots and ranks, in order of appearance."""
        return iter(self._counted)

    def followed(self) -> list[Process]:
        """Those, and the programs and tasks whose failure could be the job's. Not libraries' helpers."""
        return list({**self._counted, **self._others})

    def get(self, pid: int) -> Process | None:
        return self._by_pid.get(pid)

    def is_rank(self, pid: int) -> bool:
        return pid in self._by_pid and self._by_pid[pid].is_rank

    def is_python(self, pid: int) -> bool:
        return pid in self._by_pid and self._by_pid[pid].is_python

    def workers_of(self, process: Process) -> list[Process]:
        """Those of its DataLoaders."""
        children = (
            each for each in self._by_pid.values() if each.parent is process and each.ended_at is None
        )
        return [child for child in children if child.task and child.task.function == "_worker_loop"]

    def running_ranks(self) -> list[Process]:
        """With the roots, whether or not they are ranks."""
        return [process for process in self if process.ended_at is None]

    def running(self) -> list[Process]:
        return [process for process in self.followed() if process.ended_at is None]

    def lineage(self, tree: Mapping[int, State]) -> set[int]:
        """The living roots and ranks, and their ancestors in the job."""
        found: set[int] = set()
        for process in self.running_ranks():
            pid = process.pid
            while pid in tree and pid not in found:
                found.add(pid)
                pid = tree[pid].parent
        return found

    @property
    def all_started(self) -> bool:
        return sum(process.is_root for process in self) == self._launches

    @property
    def all_ended(self) -> bool:
        return self.all_started and all(process.is_actor for process in self.running_ranks())

    def kept(self, pid: int, launch: int | None, warm: bool, proxy: int) -> None:
        process = self._process(pid)
        process.warm = warm
        if proxy:
            self.proxies[proxy] = pid
            if (stand_in := self._by_pid.pop(proxy, None)) and stand_in in self._counted:
                del self._counted[stand_in]
                process.launch, process.parent = stand_in.launch, stand_in.parent
                process.given_rank, process.local_rank = stand_in.given_rank, stand_in.local_rank
                process.may_restart = stand_in.may_restart
                self._count_as_rank(process)
        else:
            process.is_root, process.launch = True, launch
            self._counted[process] = None

    def exited(self, pid: int, code: int | None, when: float) -> None:
        if process := self._by_pid.get(pid):
            process.reaped_code = code if process.reaped_code is None else process.reaped_code
            process.ended_at = min(when, process.ended_at or when)

    def forget(self, living: Collection[int], most_ended: int, matters: Callable[[Process], bool]) -> None:
        """For a job that runs for days: drops dead helpers, and the oldest of the others that ended."""
        ended = [p for p in self.followed() if p.ended_at is not None and not p.is_root]
        ended.sort(key=lambda process: process.started_at)
        kept = [process for process in ended[:-most_ended] if matters(process)][:most_ended]
        for process in set(ended[:-most_ended]).difference(kept):
            self._counted.pop(process, None)
            self._others.pop(process, None)
        followed = set(self.followed())
        self._by_pid = {pid: p for pid, p in self._by_pid.items() if pid in living or p in followed}
        self.scratch_folders.clear()

    def read(self, events: EventReader) -> int:
        news = events.new_events()
        for event in news:
            self.apply(event)
        return len(news)

    def apply(self, event: Event) -> None:
        if event.kind == "exited":
            if event.pid not in self.proxies:  # its keeper has the exact time
                self.exited(event.pid, event.code, event.time)
            return
        process = self._process(
            self.proxies.get(event.pid, event.pid), event.time if event.kind == "started" else None
        )
        process.launch = event.launch if process.launch is None else process.launch
        process.apply(event)
        match event.kind:
            case "started":
                self._place(process, event.ancestors)
            case "rank" | "task":
                process.parent = self._by_pid.get(event.by, process.parent)
                if event.kind == "rank":
                    self._count_as_rank(process)
                elif process.task and not process.task.is_installed:
                    self._others[process] = None
            case "joining":
                self._count_as_rank(process)
            case "rendezvous" if event.arrival:
                self.store_ports.add(event.arrival.port)
            case "scratch":
                self.scratch_folders.append(event.folder)

    def _place(self, process: Process, ancestors: Collection[int]) -> None:
        known = filter(None, map(self._by_pid.get, ancestors))
        parent = next((each for each in known if each.is_python or each in self._counted), None)
        process.parent = process.parent or parent
        if parent and process.is_fork:
            process.warm, process.command = process.warm or parent.warm, parent.command
            process.handles_signals = parent.handles_signals
        elif parent and not parent.is_python:
            process.is_program = True
            self._others[process] = None

    def _process(self, pid: int, started_at: float | None = None) -> Process:
        known = self._by_pid.get(pid)
        pid_was_reused = known and started_at and known.ended_at and known.ended_at < started_at
        if known is None or pid_was_reused:
            known = self._by_pid[pid] = Process(pid)
        return known

    def _count_as_rank(self, process: Process) -> None:
        process.is_rank = True
        self._counted[process] = None
