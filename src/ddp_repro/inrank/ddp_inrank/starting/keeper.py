"""The parent of one job process. It adopts every descendant, and ends them all with the job.

It lives outside the controller's session, so it also ends the job of a controller that was killed.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import select
import signal
import socket
import time
from contextlib import suppress
from posix import kill, waitpid  # the observer wraps those of `os`
from typing import Any, Collection, Iterator

from ..observing import output
from . import namespace, wire

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def keep(channel: socket.socket, request: dict[str, Any], fds: list[int], closing: socket.socket) -> bool:
    """Fork the requested process. Returns True in that process, and False here once the job is over."""
    pid = namespace.fork_into(request["namespace"])
    if pid == 0:
        channel.close()
        closing.close()
        _inherit(request, fds)
        return True
    wire.close_all(fds)
    if pid is None:  # the controller takes the silence for a refusal
        channel.close()
        return False
    try:
        with suppress(ConnectionError):
            wire.send(channel, ("started", pid, os.getpid()))
            _report_exits(channel, pid)
    finally:
        end_descendants()
        channel.close()
    return False


def _inherit(request: dict[str, Any], fds: list[int]) -> None:
    os.setsid()
    if not fds:
        output.send_output_to(request["folder"], (1, 2))
    out_of_the_way = [fcntl.fcntl(fd, fcntl.F_DUPFD, max(request["fds"]) + 1) for fd in fds]
    wire.close_all(fds)
    for fd, number in zip(out_of_the_way, request["fds"]):
        os.dup2(fd, number)
        os.close(fd)
    os.chdir(request["cwd"])
    os.umask(request["umask"])


def _report_exits(channel: socket.socket, pid: int) -> None:
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    running = True
    try:
        while True:
            for child, code in reap():
                running = running and child != pid
                wire.send(channel, ("exited", child, code, time.monotonic()))
            if channel in select.select([channel, woken], [], [])[0]:
                if wire.receive(channel)[0] != "kill":  # the job is over, or the controller is dead
                    return
                if running:
                    kill(pid, signal.SIGKILL)
            else:
                woken.recv(4096)
    finally:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        woken.close()
        wake.close()


def reap() -> Iterator[tuple[int, int]]:
    """The pid and exit code of each child that has ended."""
    with suppress(ChildProcessError):
        while (ended := waitpid(-1, os.WNOHANG))[0]:
            pid, status = ended
            yield pid, -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def end_descendants(sparing: Collection[int] = ()) -> None:
    """Kill children until none is left: each one's own children come to this process as it dies."""
    while children := [pid for pid in _children() if pid not in sparing]:
        for pid in children:
            kill(pid, signal.SIGKILL)
        for pid in children:
            waitpid(pid, 0)


def _children() -> list[int]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    children = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children
