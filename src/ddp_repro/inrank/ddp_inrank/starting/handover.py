"""Lets a warm server run a rank that the job itself started; this process stays as its proxy."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys

from .. import HANDOVER_SOCKET, RUN_FOLDER, WARM_TARGET
from . import traits, wire

_NOT_FORWARDED = (_signal.SIGKILL, _signal.SIGSTOP, _signal.SIGCHLD, _signal.SIGSEGV, _signal.SIGBUS)


def offer() -> None:
    """Returns only if this process has to run its program itself."""
    with open("/proc/self/cmdline", "rb") as file:
        arguments = [os.fsdecode(part) for part in file.read().split(b"\0")[1:-1]]
    if arguments[:1] == ["-B"] and os.environ.get("PYTHONDONTWRITEBYTECODE"):
        del arguments[0]  # multiprocessing repeats the variable as a flag
    if not _is_the_jobs_program(arguments):
        return
    fds = _inherited_descriptors()
    if len(fds) > wire.MOST_DESCRIPTORS:
        return
    channel = _socket.socket(_socket.AF_UNIX)
    try:
        wire.at_path(channel.connect, os.environ[RUN_FOLDER], HANDOVER_SOCKET)
        request = describe([sys.executable, *arguments], fds)
        wire.send(channel, (os.getpid(), traits.inherited(), request), fds)
        rank, _ = wire.receive(channel)
        if rank:
            _stand_for(rank, channel, fds)
    except OSError:  # the run is over
        pass
    finally:
        channel.close()


def describe(argv: list[str], fds: list[int]) -> dict[str, object]:
    """What a child of this process would inherit."""
    with open("/proc/self/status") as status:
        umask = next(int(line.split()[1], 8) for line in status if line.startswith("Umask:"))
    return {"argv": argv, "fds": fds, "env": dict(os.environ), "cwd": os.getcwd(), "umask": umask}


def _is_the_jobs_program(arguments: list[str]) -> bool:
    target = os.environ[WARM_TARGET]
    if arguments[:1] == ["-c"]:
        return "--multiprocessing-fork" in arguments
    if arguments[:1] == ["-m"]:
        return arguments[1:2] in ([target], [f"{target}.__main__"])
    return bool(arguments) and os.path.realpath(arguments[0]) == target


def _inherited_descriptors() -> list[int]:
    listed = map(int, os.listdir("/proc/self/fd"))  # includes the listing's own, closed by now
    return [fd for fd in listed if os.path.lexists(f"/proc/self/fd/{fd}") and os.get_inheritable(fd)]


def _stand_for(rank: int, channel: _socket.socket, fds: list[int]) -> None:
    def forward(number: int, frame: object) -> None:
        if os.path.exists(f"/proc/{rank}"):
            os.kill(rank, number)

    for number in set(range(1, 32)).difference(_NOT_FORWARDED):
        _signal.signal(number, forward)
    wire.close_all(fds)  # a pipe must close when the rank closes it
    code, _ = wire.receive(channel)
    if code is not None and code >= 0:
        os._exit(code)
    die_by(_signal.SIGKILL if code is None else -code)


def die_by(number: int) -> None:
    if number != _signal.SIGKILL:
        _signal.signal(number, _signal.SIG_DFL)
    _signal.raise_signal(number)
    os._exit(128 + number)
