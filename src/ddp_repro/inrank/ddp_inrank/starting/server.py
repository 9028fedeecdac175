"""A warm server. Its channel to the controller is standard input, so nobody else can reach it.

The trunk imports torch. Lightning reads the rank as it is imported, so the trunk forks a branch for
each set of libraries, import path and variables read. A branch is the keeper of the ranks it forks.
"""

from __future__ import annotations

import fcntl
import importlib
import os
import select
import shutil
import signal
import socket
import sys
import weakref
from contextlib import contextmanager, suppress
from typing import Any, Iterator, NamedTuple, NoReturn

from ..observing import observer
from . import keeper, preload, program, stagger, wire

MOST_BRANCHES = 4


class Branch(NamedTuple):
    pid: int
    channel: socket.socket
    key: tuple[list[str], list[str]]
    loaded: dict[str, Any]


class Trunk:
    def __init__(self, owner: socket.socket) -> None:
        self.owner = owner
        self.branches: list[Branch] = []  # the least recently used first
        with _leaving_with(owner):
            self.loaded = preload.preload(["torch"], also=["torch._dynamo"])  # the first optimizer's import
        self.printed = _take_printed()

    def serve(self) -> NoReturn:
        while True:
            ready = select.select([self.owner, *(branch.channel for branch in self.branches)], [], [])[0]
            for branch in [branch for branch in self.branches if branch.channel in ready]:
                self._prune(branch)  # a branch is silent unless it has died
            if self.owner in ready:
                request, fds = wire.receive(self.owner)
                if request is None:
                    break
                self._route(request, fds)
                for fd in fds:
                    os.close(fd)
        for branch in list(self.branches):
            self._prune(branch)
        _leave()

    def _route(self, request: dict[str, Any], fds: list[int]) -> None:
        path = [entry for entry in program.python_path(request) if entry not in request["late_path"]]
        key = (request["libraries"], path)
        variables = preload.changed_variables(self.loaded, request["env"])
        stale = preload.is_stale(self.loaded)
        if self.loaded["usable"] and not (variables or stale or preload.is_shadowed(self.loaded, path)):
            branch = self._branch_for(key, request, fds)
            if branch.loaded["usable"]:
                with suppress(ConnectionError):
                    wire.send(branch.channel, request, fds)
                return
        with socket.socket(fileno=os.dup(fds[0])) as channel:
            _refuse(channel, variables, stale)

    def _branch_for(
        self, key: tuple[list[str], list[str]], request: dict[str, Any], fds: list[int]
    ) -> Branch:
        env = {**request["env"], **self.loaded["written"]}  # as a branch finds it after torch's import
        for branch in self.branches:
            loaded = branch.loaded
            changed = preload.changed_variables(loaded, env) or preload.is_stale(loaded)
            if branch.key == key and not changed:
                self.branches.remove(branch)
                break
        else:
            if len(self.branches) == MOST_BRANCHES:
                self._prune(self.branches[0])
            branch = self._grow(key, request, fds)
        self.branches.append(branch)
        return branch

    def _grow(self, key: tuple[list[str], list[str]], request: dict[str, Any], fds: list[int]) -> Branch:
        ours, theirs = socket.socketpair()
        pid = os.fork()
        if pid == 0:
            for channel in (self.owner, ours, *(branch.channel for branch in self.branches)):
                channel.close()
            for fd in fds:
                os.close(fd)
            self._be_branch(theirs, *key, request["env"])
        theirs.close()
        died = {**self.loaded, "usable": False}
        return Branch(pid, ours, key, wire.receive(ours)[0] or died)

    def _prune(self, branch: Branch) -> None:
        self.branches.remove(branch)
        branch.channel.close()
        os.waitpid(branch.pid, 0)
        keeper.end_descendants(sparing=[branch.pid for branch in self.branches])

    def _be_branch(
        self, trunk: socket.socket, libraries: list[str], path: list[str], env: dict[str, str]
    ) -> NoReturn:
        keeper.adopt_orphans()
        _disown_finalizers()
        program.set_environment({**env, **self.loaded["written"]})
        program.put_ahead(path)
        importlib.invalidate_caches()
        loaded = preload.preload(libraries)
        printed = self.printed + _take_printed()
        with suppress(ConnectionError):
            wire.send(trunk, loaded)
        while True:
            request, fds = wire.receive(trunk)
            if request is None:
                _leave()
            channel = socket.socket(fileno=fds.pop(0))
            if preload.is_shadowed(loaded, [program.first_path(request), *request["late_path"]]):
                _refuse(channel, [], stale=False)
                channel.close()
                for fd in fds:
                    os.close(fd)
            elif keeper.keep(channel, request, fds, closing=trunk):
                _disown_finalizers()
                program.set_environment({**request["env"], **self.loaded["written"], **loaded["written"]})
                program.run(request, printed)


@contextmanager
def _leaving_with(owner: socket.socket) -> Iterator[None]:
    """Notice the owner's end even in the middle of a long import."""

    def leave_if_abandoned(*signal_arguments: object) -> None:
        poll = select.poll()
        poll.register(owner, select.POLLHUP)
        if poll.poll(0):
            while request := wire.receive(owner)[0]:
                shutil.rmtree(request["folder"], ignore_errors=True)
            _leave()

    signal.signal(signal.SIGIO, leave_if_abandoned)
    fcntl.fcntl(owner, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(owner, fcntl.F_SETFL, os.O_ASYNC)
    leave_if_abandoned()
    yield
    fcntl.fcntl(owner, fcntl.F_SETFL, 0)
    signal.signal(signal.SIGIO, signal.SIG_DFL)


def _refuse(channel: socket.socket, variables: list[str], stale: bool) -> None:
    with suppress(ConnectionError):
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


def _leave() -> NoReturn:
    weakref.finalize._exitfunc()  # type: ignore[attr-defined]
    os._exit(0)


def main() -> None:
    del sys.path[0]
    owner = socket.socket(fileno=os.dup(0))
    printed = os.memfd_create("printed")
    fcntl.fcntl(printed, fcntl.F_SETFL, os.O_APPEND)
    nothing = os.open(os.devnull, os.O_RDONLY)
    for fd, standard in ((nothing, 0), (printed, 1), (printed, 2)):
        os.dup2(fd, standard)
    os.close(nothing)
    os.close(printed)
    keeper.adopt_orphans()
    observer.install()
    stagger.skip()
    Trunk(owner).serve()
