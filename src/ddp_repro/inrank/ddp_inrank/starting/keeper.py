"""The parent of one job process. It adopts every descendant, and ends them all with the job.

It lives outside the controller's session, so it also cleans up after a controller that was killed.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import select
import shutil
import signal
import socket
import time
from contextlib import suppress
from posix import kill, waitpid  # the observer wraps those of `os`
from typing import Any, Collection

from ..observing import output
from ..observing.children import exit_code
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
    for fd in fds:
        os.close(fd)
    if pid is None:  # the controller takes the silence for a refusal
        channel.close()
        return False
    order = None
    try:
        with suppress(ConnectionError):
            wire.send(channel, ("started", pid, os.getpid()))
            order = _report_exits(channel, pid)
    finally:
        end_descendants()
        if order != "end":  # the controller is dead
            shutil.rmtree(request["folder"], ignore_errors=True)
        channel.close()
    return False


def _inherit(request: dict[str, Any], fds: list[int]) -> None:
    os.setsid()
    if not fds:
        output.send_output_to(request["folder"], (1, 2))
    out_of_the_way = [fcntl.fcntl(fd, fcntl.F_DUPFD, max(request["fds"]) + 1) for fd in fds]
    for fd in fds:
        os.close(fd)
    for fd, number in zip(out_of_the_way, request["fds"]):
        os.dup2(fd, number)
        os.close(fd)
    os.chdir(request["cwd"])
    os.umask(request["umask"])


def _report_exits(channel: socket.socket, pid: int) -> str | None:
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    running = True
    try:
        while True:
            with suppress(ChildProcessError):
                while (ended := waitpid(-1, os.WNOHANG))[0]:
                    running = running and ended[0] != pid
                    wire.send(channel, ("exited", ended[0], exit_code(ended[1]), time.monotonic()))
            if channel in select.select([channel, woken], [], [])[0]:
                order: str | None = wire.receive(channel)[0]
                if order != "kill":
                    return order
                if running:
                    kill(pid, signal.SIGKILL)
            else:
                woken.recv(4096)
    finally:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        woken.close()
        wake.close()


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
