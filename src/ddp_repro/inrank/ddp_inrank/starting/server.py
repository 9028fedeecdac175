"""A warm server. Its channel to the controller is standard input, so nobody else can reach it."""

from __future__ import annotations

import ctypes
import fcntl
import os
import select
import signal
import socket
from contextlib import contextmanager
from typing import Iterator

from ..altering import launcher_sleep
from ..auditing import auditor
from . import hooks, keeper, preload
from .tree import Node, leave


@contextmanager
def _leaving_with(owner: socket.socket) -> Iterator[None]:
    """Notice the owner's end even in the middle of a long import."""

    def leave_if_abandoned(*signal_arguments: object) -> None:
        poll = select.poll()
        poll.register(owner, select.POLLHUP)
        if poll.poll(0):
            leave()

    inherited = signal.signal(signal.SIGIO, leave_if_abandoned)
    fcntl.fcntl(owner, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(owner, fcntl.F_SETFL, os.O_ASYNC)
    leave_if_abandoned()
    yield
    fcntl.fcntl(owner, fcntl.F_SETFL, 0)
    signal.signal(signal.SIGIO, inherited)


def main() -> None:
    owner = socket.socket(fileno=os.dup(0))
    printed = ctypes.CDLL(None).memfd_create(b"printed", 0)  # conda's Python has none in `os`
    fcntl.fcntl(printed, fcntl.F_SETFL, os.O_APPEND)
    nothing = os.open(os.devnull, os.O_RDONLY)
    for fd, standard in ((nothing, 0), (printed, 1), (printed, 2)):
        os.dup2(fd, standard)
    os.close(nothing)
    os.close(printed)
    keeper.adopt_orphans()
    hooks.install()
    auditor.install()
    launcher_sleep.skip()
    with _leaving_with(owner):
        loaded = preload.preload(["torch"], ["torch._dynamo"])  # the first optimizer's import
    Node(owner, loaded).route_requests()
