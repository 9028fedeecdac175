"""Tells which system call a thread of this process is blocked in, and when it times out by itself.

A process may read this about itself; from outside it would take ptrace rights.
"""

from __future__ import annotations

import os
import struct
import time

_SYSCALLS = {
    "x86_64": {
        7: "poll", 45: "recvfrom", 61: "wait4", 72: "fcntl", 202: "futex", 232: "epoll", 247: "waitid",
        271: "ppoll", 281: "epoll", 441: "epoll",
    },
    "aarch64": {
        22: "epoll", 25: "fcntl", 73: "ppoll", 95: "waitid", 98: "futex", 207: "recvfrom", 260: "wait4",
        441: "epoll",
    },
}.get(os.uname().machine, {})  # fmt: skip

_FUTEX_WAIT, _FUTEX_WAIT_BITSET, _FUTEX_PRIVATE, _FUTEX_REALTIME = 0, 9, 128, 256
_NO_POLL_TIMEOUT = 0x80000000  # the sign bit of a C int


def current_wait(native_id: int) -> dict[str, object] | None:
    """None for a thread that runs, sleeps or waits for something that is not understood here."""
    try:
        with open(f"/proc/self/task/{native_id}/syscall") as file:
            number, *registers = file.read().split()
        call = _SYSCALLS.get(int(number))
        args = [int(register, 16) for register in registers]
        if call == "futex":
            return _futex_wait(operation=args[1], timeout_address=args[3])
        if call == "poll":
            return _wait("socket", None if args[2] & _NO_POLL_TIMEOUT else args[2] / 1000)
        if call == "ppoll":
            return _wait("socket", _timespec(args[2]))
    except (OSError, ValueError, struct.error):
        return None
    kinds = {"recvfrom": "socket", "epoll": "epoll", "wait4": "child", "waitid": "child", "fcntl": "file"}
    return _wait(kinds[call], None) if call else None


def _futex_wait(operation: int, timeout_address: int) -> dict[str, object] | None:
    command = operation & ~(_FUTEX_PRIVATE | _FUTEX_REALTIME)
    # A shared futex could be woken from outside the job.
    if not operation & _FUTEX_PRIVATE or command not in (_FUTEX_WAIT, _FUTEX_WAIT_BITSET):
        return None
    seconds = _timespec(timeout_address)
    if seconds is not None and command == _FUTEX_WAIT_BITSET:
        seconds -= time.time() if operation & _FUTEX_REALTIME else time.monotonic()
    return _wait("lock", seconds)


def _timespec(address: int) -> float | None:
    if not address:
        return None
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        seconds, nanoseconds = struct.unpack("qq", os.pread(memory.fileno(), 16, address))
    return float(seconds + nanoseconds / 1e9)


def _wait(on: str, seconds: float | None) -> dict[str, object]:
    return {"on": on, "seconds": seconds}
