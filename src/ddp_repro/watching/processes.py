"""All that is known about a job's processes, put together from their events and their keepers' news."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from signal import SIGABRT

from ..outcomes.model import Error, Frame, Stack
from .events import Answer, Event, Meeting


@dataclass(eq=False)
class Process:
    pid: int
    launch: int | None = None
    is_root: bool = False
    """Started by the harness."""
    is_rank: bool = False
    is_actor: bool = False
    """A Ray worker: Ray relays its errors to the driver, and kills it when it is done."""
    warm: bool = False
    listener: int | None = None
    given_rank: int | None = None
    local_rank: int | None = None
    claimed_rank: int | None = None
    """What it told torch.distributed."""
    world_size: int | None = None
    backend: str | None = None
    joined_at: float | None = None
    meeting: Meeting | None = None
    at_meeting: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    returned: bool = False
    finished_cleanly: bool | None = None
    raised: Error | None = None
    swallowed: Error | None = None
    error_at: float | None = None
    signalled_by: Frame | None = None
    signalled_at: float | None = None
    signal: int = 0
    exit_code: int | None = None
    """Negative for a signal."""
    ended_at: float | None = None
    vanished_at: float | None = None
    stopped: bool = False
    answer: Answer | None = None
    dumped_stack: Stack = ()
    output: str = ""
    value: bytes | None = None

    @property
    def uses_nccl(self) -> bool:
        return "nccl" in (self.backend or "")

    @property
    def aborted_in_shutdown(self) -> bool:
        """torch does this now and then to a healthy script that has not destroyed its group."""
        return self.finished_cleanly is True and self.exit_code == -SIGABRT

    @property
    def ended_by_launcher(self) -> bool:
        return self.signalled_by is not None and self.signalled_by.in_library

    @property
    def failed(self) -> bool:
        if self.raised:
            return True
        if self.ended_at is None or self.is_actor:
            return False
        if self.exit_code is None:  # reaped by something that is not observed
            return not self.finished_cleanly
        excused = self.aborted_in_shutdown or (self.finished_cleanly and self.ended_by_launcher)
        return self.exit_code != 0 and not excused


class Processes:
    def __init__(self, launches: int) -> None:
        self._launches = launches
        self._by_pid: dict[int, Process] = {}
        self._counted: dict[Process, None] = {}
        self.scratch_folders: list[str] = []
        self.proxies: dict[int, int] = {}
        """The pid of each warm rank that the job started, by the pid that the job knows."""

    def __iter__(self) -> Iterator[Process]:
        """Ranks and their launchers, in order of appearance; not their helpers."""
        return iter(self._counted)

    def get(self, pid: int) -> Process | None:
        return self._by_pid.get(pid)

    def running_ranks(self) -> list[Process]:
        return [process for process in self if process.ended_at is None]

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
            if (stand_in := self._by_pid.pop(proxy, None)) in self._counted and stand_in:
                del self._counted[stand_in]
                process.launch = stand_in.launch
                self._count_as_rank(process, stand_in.given_rank, stand_in.local_rank)
        else:
            process.is_root, process.launch = True, launch
            self._counted[process] = None

    def exited(self, pid: int, code: int | None, when: float) -> None:
        if process := self._by_pid.get(pid):
            process.exit_code = process.exit_code if process.exit_code is not None else code
            process.ended_at = min(when, process.ended_at or when)

    def forget(self, living: Collection[int], most_ended: int) -> None:
        """For a job that runs for days: drops dead helpers, and the oldest of the ranks that ended."""
        ended = [process for process in self if process.ended_at is not None and not process.is_root]
        for process in ended[:-most_ended]:
            del self._counted[process]
        self._by_pid = {pid: p for pid, p in self._by_pid.items() if pid in living or p in self._counted}
        self.scratch_folders.clear()

    def apply(self, event: Event) -> None:
        if event.kind == "exited":
            if event.pid not in self.proxies:  # its keeper has the exact time
                self.exited(event.pid, event.code, event.time)
            return
        process = self._process(
            self.proxies.get(event.pid, event.pid), event.time if event.kind == "started" else None
        )
        process.launch = event.launch if process.launch is None else process.launch
        process.versions.update(event.versions)
        match event.kind:
            case "started":
                process.launch, process.listener = event.launch, event.listener
                parent = self._by_pid.get(event.forked_from or 0)
                process.warm = process.warm or bool(parent and parent.warm)
            case "rank":
                self._count_as_rank(process, event.rank, event.local_rank)
            case "joining":
                self._count_as_rank(process, process.given_rank, process.local_rank)
                process.claimed_rank, process.is_actor = event.rank, event.is_actor
                process.backend = event.backend or process.backend
            case "meeting":
                process.meeting, process.at_meeting = event.meeting, True
            case "met":
                process.at_meeting = False
            case "joined":
                process.claimed_rank, process.world_size = event.rank, event.world_size
                process.backend, process.joined_at = event.backend, process.joined_at or event.time
            case "scratch":
                self.scratch_folders.append(event.folder)
            case "returned":
                process.returned = True
            case "raised":
                process.raised, process.error_at = event.error, event.time
            case "swallowed" if not process.raised:
                process.swallowed, process.error_at = event.error, event.time
            case "finished":
                process.finished_cleanly = process.finished_cleanly or event.cleanly
            case "signalled" if event.sender and (process.ended_at is None or event.time < process.ended_at):
                process.signalled_by, process.signalled_at = (
                    event.sender[0],
                    process.signalled_at or event.time,
                )
                process.signal = event.signal

    def _process(self, pid: int, started_at: float | None = None) -> Process:
        known = self._by_pid.get(pid)
        pid_was_reused = known and started_at and known.ended_at and known.ended_at < started_at
        if known is None or pid_was_reused:
            known = self._by_pid[pid] = Process(pid)
        return known

    def _count_as_rank(self, process: Process, rank: int | None, local_rank: int | None) -> None:
        process.is_rank, process.given_rank, process.local_rank = True, rank, local_rank
        self._counted[process] = None
