"""What a child inherits from its parent and a fork of a server would not. Every handover runs this."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os

_STATUS = (
    b"Uid:", b"Gid:", b"Groups:", b"Cap", b"NoNewPrivs:", b"Seccomp", b"SigBlk:", b"THP_enabled:",
    b"Cpus_allowed:", b"Mems_allowed:",
)  # fmt: skip
_FILES = ("limits", "cgroup", "oom_score_adj", "personality")
_LINKS = ("root", "ns/cgroup", "ns/ipc", "ns/mnt", "ns/net", "ns/pid_for_children", "ns/user", "ns/uts")
# Python ignores the first two as it starts, and the C library keeps the others for itself.
_NOT_INHERITED = sum(1 << (number - 1) for number in (_signal.SIGPIPE, _signal.SIGXFSZ, 32, 33))


def inherited() -> tuple[object, ...]:
    """Equal in two threads if their children start alike. Some traits belong to a thread, not its process."""
    status = _read("status").splitlines()
    ignored = [int(line.split()[1], 16) & ~_NOT_INHERITED for line in status if line.startswith(b"SigIgn:")]
    return (
        *ignored,
        *(line for line in status if line.startswith(_STATUS)),
        *map(_read, _FILES),
        *map(_identity, _LINKS),
        os.getpriority(os.PRIO_PROCESS, 0),
        os.sched_getscheduler(0),
    )


def _read(name: str) -> bytes:
    try:
        with open(f"/proc/thread-self/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:  # not every kernel has every file
        return b""


def _identity(name: str) -> tuple[int, int] | None:
    try:
        status = os.stat(f"/proc/thread-self/{name}")
    except OSError:
        return None
    return status.st_dev, status.st_ino
