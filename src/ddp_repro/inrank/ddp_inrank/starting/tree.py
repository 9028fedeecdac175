"""The processes of a warm server.

The trunk has imported torch. Lightning reads the rank as it is imported, so there is a branch for each
stage of imports and each set of variables that those read. The last branch keeps the ranks that it forks.
"""

from __future__ import annotations

import atexit
import importlib
import os
import select
import signal
import socket
import sys
import weakref
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, NoReturn

from ..observing import secrets
from . import huge_pages, keeper, preload, program, staleness, wire
from .stages import Stage, stages_of

MOST_BRANCHES = 4
_RANKS_BEFORE_HUGE_PAGES = 10  # it takes up to a second, which a bisect or a few tests would not earn back
_LONGEST_IMPORT = 40.0


class Branch(NamedTuple):
    pid: int
    channel: socket.socket
    stage: Stage
    loaded: dict[str, Any]


class Node:
    """The trunk, or a branch as it sees itself."""

    def __init__(self, owner: socket.socket, loaded: dict[str, Any], parent: Node | None = None) -> None:
        self.owner = owner
        self.loaded = loaded
        self.depth: int = parent.depth + 1 if parent else 0
        self.written: dict[str, str] = {**(parent.written if parent else {}), **loaded["written"]}
        self.printed: bytes = (parent.printed if parent else b"") + _take_printed()
        self.branches: list[Branch] = []  # the least recently used first

    @cached_property
    def _lookout(self) -> staleness.Lookout:
        """Made on first use, so that the last branch has no descriptor for its ranks to inherit."""
        return staleness.Lookout()

    def route_requests(self) -> NoReturn:
        while True:
            ready = select.select([self.owner, *(branch.channel for branch in self.branches)], [], [])[0]
            for branch in [branch for branch in self.branches if branch.channel in ready]:
                self._prune(branch)  # a branch is silent unless it has died
            if self.owner in ready:
                request, fds = wire.receive(self.owner)
                if request is None:
                    break
                self._route(request, fds)
                wire.close_all(fds)
        for branch in self.branches:  # all at once, since each takes a while to give its memory back
            branch.channel.close()
        for branch in list(self.branches):
            self._prune(branch)
        leave()

    def keep_ranks(self) -> NoReturn:
        # Here, since a rank that looked at every name would copy hundreds of the server's pages.
        preloaded = set(sys.modules) - {"__main__", "__mp_main__"}
        for served in count():
            if served == _RANKS_BEFORE_HUGE_PAGES:
                huge_pages.collapse()
            request, fds = wire.receive(self.owner)
            if request is None:
                break
            is_shadowed = preload.is_shadowed([program.first_path(request), *request["late_path"]])
            if is_shadowed or self.loaded["read_too_early"].intersection(request["assigned"]):
                _refuse(fds[0], [], stale=False)
                wire.close_all(fds)
            elif keeper.keep(socket.socket(fileno=fds[0]), request, fds[1:], closing=self.owner):
                _disown_finalizers()
                program.set_environment({**request["env"], **self.written})
                program.run(request, self.printed, preloaded)
        leave()

    def _route(self, request: dict[str, Any], fds: list[int]) -> None:
        """A request without descriptors starts no rank: it only has its branches grown."""
        stage = stages_of(request)[self.depth]
        # A branch was chosen for its variables, so only the trunk can be wrong for them.
        variables = [] if self.depth else preload.changed_variables(self.loaded, request["env"])
        stale = self._lookout.is_stale(self.loaded["stock"])
        if self.loaded["usable"] and not (variables or stale or preload.is_shadowed(stage.path)):
            branch = self._branch_for(stage, {**request["env"], **self.written}, fds)
            if branch.loaded["usable"] and (fds or not stage.is_last):
                with suppress(ConnectionError):
                    wire.send(branch.channel, request, fds)
                return
        if fds:
            _refuse(fds[0], variables, stale)

    def _branch_for(self, stage: Stage, env: dict[str, str], fds: list[int]) -> Branch:
        for branch in self.branches:
            loaded = branch.loaded
            if branch.stage == stage and not (
                preload.changed_variables(loaded, env) or self._lookout.is_stale(loaded["stock"])
            ):
                self.branches.remove(branch)
                break
        else:
            if len(self.branches) == MOST_BRANCHES:
                self._prune(self.branches[0])
            branch = self._grow(stage, env, fds)
        self.branches.append(branch)
        return branch

    def _grow(self, stage: Stage, env: dict[str, str], fds: list[int]) -> Branch:
        ours, theirs = socket.socketpair()
        pid = os.fork()
        if pid == 0:
            for channel in (self.owner, ours, *(branch.channel for branch in self.branches)):
                channel.close()
            wire.close_all(fds)
            self._lookout.close()
            self._be_branch(theirs, stage, env)
        theirs.close()
        if not select.select([ours], [], [], _LONGEST_IMPORT)[0]:
            os.kill(pid, signal.SIGKILL)  # a cold start will show where it hangs
        died = {**self.loaded, "usable": False}
        return Branch(pid, ours, stage, wire.receive(ours)[0] or died)

    def _prune(self, branch: Branch) -> None:
        self.branches.remove(branch)
        branch.channel.close()
        os.waitpid(branch.pid, 0)
        keeper.end_descendants(sparing=[branch.pid for branch in self.branches])

    def _be_branch(self, parent: socket.socket, stage: Stage, env: dict[str, str]) -> NoReturn:
        keeper.adopt_orphans()
        _disown_finalizers()
        program.set_environment(env)
        program.put_ahead(stage.path)
        importlib.invalidate_caches()
        branch = Node(parent, preload.preload(stage.libraries, stage.if_installed), self)
        with suppress(ConnectionError):
            wire.send(parent, branch.loaded)
        if stage.is_last:
            secrets.tell(folder="")  # tells nobody, but compiles its patterns once for all ranks
            branch.keep_ranks()
        branch.route_requests()


def _refuse(fd: int, variables: list[str], stale: bool) -> None:
    with socket.socket(fileno=os.dup(fd)) as channel, suppress(ConnectionError):
        wire.send(channel, ("refused", variables, stale))


def _take_printed() -> bytes:
    """What the imports printed; each rank repeats it, as a cold start would."""
    sys.stdout.flush()
    sys.stderr.flush()
    printed = os.pread(1, 65536, 0)
    os.ftruncate(1, 0)
    return printed


def _disown_finalizers() -> None:
    # Temporary folders made by an import belong to the process that imported.
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
        owner = (finalizer.peek() or [None])[0]
        if type(owner).__name__ == "TemporaryDirectory":
            atexit.unregister(owner.cleanup)  # torch 2.8, for one, asks for that as well


def leave() -> NoReturn:
    weakref.finalize._exitfunc()  # type: ignore[attr-defined]
    os._exit(0)
