"""Works out which processes could end a thread's wait, from who holds the other end."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ..outcomes.model import Stack
from . import sockets
from .events import Wait
from .probe import State
from .processes import Processes
from .stuck import Wakers

_PRIVATE_LISTENER = re.compile(r"/pymp-[^/]+/(listener|sock)-|^@listener-\d+-")
_PRIVATE_SEMAPHORES = ("sem.mp-", "sem.loky-")
_EVENT_COUNTER = "anon_inode:[eventfd]"
_EPOLL_TARGET = re.compile(r"^tfd:\s*(\d+)", re.MULTILINE)


class _Outside(Exception):
    """The wait is for something that is not the job's alone."""


class Channels:
    """One look at what connects the processes of a job."""

    def __init__(self, tree: Mapping[int, State], processes: Processes) -> None:
        self._tree, self._processes = tree, processes
        self._anyone = frozenset(tree)

    def wakers(self, pid: int, wait: Wait, stack: Stack) -> Wakers | None:
        """None if something outside the job could do it, or if that is not known."""
        try:
            match wait.on:
                case "lock":
                    return Wakers()
                case "shared":
                    return Wakers(self._sharers(pid, wait.address))
                case "child":
                    return Wakers(self._children(pid, wait.child))
                case "epoll" if _is_idle_event_loop(pid, wait, stack):
                    return Wakers()
                case "poll" | "epoll" | "transfer":
                    return self._of_descriptors(pid, wait.fds)
                case "signal" if not self._processes.is_python(pid):  # as `timeout` and some shells wait
                    return Wakers(self._children(pid, 0))
        except (OSError, _Outside):
            pass
        return None

    def has_stalled_transfer(self, pids: Iterable[int]) -> bool:
        try:
            wanted = set(pids)
            inodes = {
                _inode(link)
                for link, holders in self._holders.items()
                if link.startswith("socket:") and wanted & holders.keys()
            }
            return sockets.any_stalled(min(wanted), inodes)
        except OSError:
            return True

    def _children(self, pid: int, child: int) -> frozenset[int]:
        children = [child] if child else [each for each, state in self._tree.items() if state.parent == pid]
        if not child and not self._processes.is_python(pid):
            # What a shell left in the background before it started the ranks is not what it waits for.
            leaders = self._processes.lineage(self._tree).intersection(children)
            first = min((self._tree[each].born for each in leaders), default=0)
            children = [each for each in children if self._tree[each].born >= first]
        if not children or not self._anyone.issuperset(children):
            raise _Outside  # it has just ended
        return frozenset(children)

    def _sharers(self, pid: int, address: int) -> frozenset[int]:
        for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines():
            span, mode, _, _, inode, *path = line.split()
            start, end = (int(number, 16) for number in span.split(b"-"))
            if start <= address < end:
                if mode.endswith(b"p"):  # as when a thread is joined
                    return frozenset()
                names = [entry.name for entry in os.scandir("/dev/shm") if entry.inode() == int(inode)]
                is_semaphore = b"".join(path).startswith(b"/dev/shm/sem.")
                if is_semaphore and all(name.startswith(_PRIVATE_SEMAPHORES) for name in names):
                    return self._anyone
        raise _Outside

    def _of_descriptors(self, pid: int, fds: Iterable[int]) -> Wakers:
        each = [self._of_descriptor(pid, fd) for fd in fds]
        pids = frozenset[int]().union(*(one.pids for one in each))
        return Wakers(pids, any(one.by_socket for one in each), any(one.by_store for one in each))

    def _of_descriptor(self, pid: int, fd: int) -> Wakers:
        link = os.readlink(f"/proc/{pid}/fd/{fd}")
        if link.startswith("pipe:"):
            reads = _reads(f"/proc/{pid}/fd/{fd}")
            return self._held(other for other, ends in self._holders[link].items() if ends - {reads})
        if link.startswith("socket:"):
            return self._of_socket(pid, _inode(link))._replace(by_socket=True)
        details = Path(f"/proc/{pid}/fdinfo/{fd}").read_text()
        if "[eventpoll]" in link:
            return self._of_descriptors(pid, map(int, _EPOLL_TARGET.findall(details)))
        if link == _EVENT_COUNTER:  # how an event loop is woken; a fork inherits it
            return Wakers(frozenset(other for other in self._holders[link] if self._may_share(pid, other)))
        if target := re.search(r"^Pid:\s*(\d+)", details, re.MULTILINE):
            return Wakers(self._children(pid, int(target[1])))
        raise _Outside

    def _of_socket(self, pid: int, inode: int) -> Wakers:
        if peer := sockets.unix_peer(inode):
            return self._held(self._holders[f"socket:[{peer}]"])
        if _PRIVATE_LISTENER.search(sockets.unix_paths(pid).get(inode, "")):
            return Wakers(self._anyone)
        connection = sockets.tcp_connections(pid).get(inode)
        if connection and connection.remote_port in self._processes.store_ports:
            return Wakers(self._anyone, by_store=True)
        raise _Outside

    def _may_share(self, pid: int, other: int) -> bool:
        """Such a counter is closed by an exec, so a Python child does not have that of `uv run`."""
        return self._processes.is_python(pid) or not self._processes.is_python(other)

    @staticmethod
    def _held(other_end: Iterable[int]) -> Wakers:
        if holders := frozenset(other_end):
            return Wakers(holders)
        raise _Outside

    @cached_property
    def _holders(self) -> defaultdict[str, dict[int, set[bool]]]:
        """For each pipe and socket: who holds it, and whether to read."""
        holders: defaultdict[str, dict[int, set[bool]]] = defaultdict(dict)
        for pid in self._tree:
            with suppress(FileNotFoundError):
                for fd in os.scandir(f"/proc/{pid}/fd"):
                    with suppress(FileNotFoundError):
                        if (link := os.readlink(fd.path)).startswith(("pipe:", "socket:", _EVENT_COUNTER)):
                            holders[link].setdefault(pid, set()).add(_reads(fd.path))
        return holders


def _is_idle_event_loop(pid: int, wait: Wait, stack: Stack) -> bool:
    """asyncio always watches one socket, by which its own process wakes it."""
    in_asyncio = any(frame.file.endswith("asyncio/base_events.py") for frame in stack[-2:])
    return (
        in_asyncio and len(_EPOLL_TARGET.findall(Path(f"/proc/{pid}/fdinfo/{wait.fds[0]}").read_text())) == 1
    )


def _reads(descriptor: str) -> bool:
    return bool(os.lstat(descriptor).st_mode & stat.S_IRUSR)


def _inode(link: str) -> int:
    return int(link.partition("[")[2].rstrip("]"))
