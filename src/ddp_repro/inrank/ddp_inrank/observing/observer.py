"""Switches observing on."""

from __future__ import annotations

import _thread
import os
import sys
from contextlib import suppress

from .. import NEW_RANK, READABLE_PYTHONS, UNREADABLE, WATCHED
from . import (
    children,
    collectives,
    compiler,
    crashes,
    ending,
    events,
    groups,
    journal,
    lightning,
    listener,
    native,
    output,
    scratch,
    secrets,
    signals,
    store,
    training,
)
from .imports import when_imported

_MOST_ANCESTORS = 16
_OF_A_RESTART = (b"RESUM", b"RESTART", b"RETRY", b"RETRIES", b"ATTEMPT", b"TORCHELASTIC")
_OF_A_PROCESS = (b"", b"LOCAL", b"GLOBAL", b"WORLD", b"NODE", b"MACHINE", b"GROUP", b"ROLE", b"PMI", b"PMIX")
_OF_THE_SHELL = (b"_", b"SHLVL", b"OLDPWD")
_is_readable = False


def install() -> None:
    for hooks in (children, crashes, ending, groups, scratch, secrets, signals, store):
        hooks.install()
    for hooks in (compiler, collectives, lightning, training):
        hooks.install()


def start() -> None:
    global _is_readable
    events.open_run()
    secrets.tell(events.run_file())
    is_usual_build = sys.implementation.name == "cpython" and not sys.abiflags and sys.maxsize > 2**32
    _is_readable = is_usual_build and sys.version_info[1] in READABLE_PYTHONS and UNREADABLE not in os.environ
    _announce(
        ancestors=_ancestors(),
        command=_command(),
        variables=_digest_of_variables(),
        is_piped=_is_piped(),
        rank=groups.claimed_rank({}),
        versions=events.imported_versions(),
    )
    os.register_at_fork(after_in_child=_start_in_fork)
    for module in set(events.package_modules()) - sys.modules.keys():
        when_imported(module, lambda module: events.emit("imported", versions=events.imported_versions()))
    if WATCHED in os.environ:  # a program that has no native code keeps its descriptors to itself
        when_imported("ctypes", lambda module: crashes.arm())
        if not _is_readable:
            when_imported("torch", lambda module: listener.listen())
    else:
        crashes.arm()
        if not _is_readable:
            listener.listen()
    if os.environ.pop(NEW_RANK, None):
        output.take_own_output()


def _start_in_fork() -> None:
    _announce(ancestors=[os.getppid()], is_fork=True)
    crashes.arm_in_fork()
    journal.start_in_fork()
    signals.start_in_fork()
    listener.listen_in_fork()


def _announce(**fields: object) -> None:
    address = native.thread_state() if _is_readable else None
    python = {"minor": sys.version_info[1], "thread_state": address, "thread_ident": _thread.get_ident()}
    events.emit("started", python=python if address else None, **fields)


def _ancestors() -> list[int]:
    """The parent first. A short-lived shell among them is gone before the controller could look."""
    found = [os.getppid()]
    with suppress(OSError):
        while found[-1] > 1 and len(found) < _MOST_ANCESTORS:
            with open(f"/proc/{found[-1]}/stat", "rb", buffering=0) as stat:
                found.append(int(stat.read(1024).rpartition(b")")[2].split()[1]))
    return found


def _is_piped() -> bool:
    with suppress(OSError):
        output = os.readlink("/proc/self/fd/1")
        return output.startswith("pipe:") and output != os.readlink(f"/proc/{os.getppid()}/fd/1")
    return False


def _command() -> list[str]:
    words = getattr(sys, "orig_argv", ["python", *sys.argv])
    if not hasattr(sys, "orig_argv") and words[1:2] == ["-m"]:  # before Python 3.10, that lacks the module
        with suppress(OSError), open("/proc/self/cmdline", "rb", buffering=0) as file:
            words = os.fsdecode(file.read()).split("\0")[:-1]
    return [events.text(word) for word in words[1:]]


def _digest_of_variables() -> int:
    """Tells a restart from a sweep's next run. It uses no module that the job would then find imported."""
    kept = (
        name + b"=" + value
        for name, value in sorted(os.environb.items())
        if name not in _OF_THE_SHELL and not _may_change_in_a_restart(name)
    )
    return int.from_bytes(b"\0".join(kept), "big") % 1_000_000_007


def _may_change_in_a_restart(name: bytes) -> bool:
    """By whole words: LORA_RANK and DATA_PORTION are a sweep's."""
    words = [b"", *name.split(b"_")]
    is_a_rank = words[-1] == b"RANK" and words[-2] in _OF_A_PROCESS
    return is_a_rank or b"PORT" in words or any(word.startswith(_OF_A_RESTART) for word in words)
