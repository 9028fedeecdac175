"""Tells which system call a thread is blocked in, on what, and when it times out by itself.

The controller runs this where it has ptrace rights. Elsewhere each process runs it on itself.
"""

from __future__ import annotations

import os
import struct
import time
from typing import Callable

_SYSCALLS = {
    "x86_64": {
        "transfer": (0, 1, 19, 20, 43, 44, 45, 46, 47, 288), "poll": (7,), "ppoll": (271,), "select": (23,),
        "pselect": (270,), "epoll": (232, 281), "epoll2": (441,), "futex": (202,), "wait4": (61,),
        "waitid": (247,), "fcntl": (72,), "sleep": (35, 230), "signal": (34, 130),
    },
    "aarch64": {
        "transfer": (63, 64, 65, 66, 202, 206, 207, 211, 212, 242), "ppoll": (73,), "pselect": (72,),
        "epoll": (22,), "epoll2": (441,), "futex": (98,), "wait4": (260,), "waitid": (95,), "fcntl": (25,),
        "sleep": (101, 115), "signal": (133,),
    },
}.get(os.uname().machine, {})  # fmt: skip
_NAMES = {number: name for name, numbers in _SYSCALLS.items() for number in numbers}

_FUTEX_WAIT, _FUTEX_WAIT_BITSET, _FUTEX_PRIVATE, _FUTEX_REALTIME = 0, 9, 128, 256
_SIGN_OF_INT = 0x80000000
_ONE_CHILD = 1
_MOST_DESCRIPTORS = 65536


def current_wait(pid: int, thread: int) -> dict[str, object] | None:
    """None for a thread that runs, or waits for something that is not understood here."""

    def read(address: int, size: int) -> bytes:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)

    try:
        with open(f"/proc/{pid}/task/{thread}/syscall", "rb", buffering=0) as file:
            number, *registers = file.read(256).split()
        return _understand(_NAMES.get(int(number)), [int(register, 16) for register in registers], read)
    except (OSError, OverflowError, ValueError, struct.error):
        return None


def _understand(
    call: str | None, args: list[int], read: Callable[[int, int], bytes]
) -> dict[str, object] | None:
    def seconds_at(address: int, fraction: float = 1e-9) -> float | None:
        whole, part = struct.unpack("qq", read(address, 16)) if address else (None, 0)
        return None if whole is None else float(whole + part * fraction)

    def milliseconds(value: int) -> float | None:
        return None if value & _SIGN_OF_INT else (value & (_SIGN_OF_INT - 1)) / 1000

    def polling(fds: list[int], seconds: float | None) -> dict[str, object]:
        return {
            "on": "poll" if fds else "signal" if seconds is None else "sleep",
            "seconds": seconds,
            "fds": fds,
        }

    if call == "futex":
        operation, command = args[1], args[1] & ~(_FUTEX_PRIVATE | _FUTEX_REALTIME)
        if command not in (_FUTEX_WAIT, _FUTEX_WAIT_BITSET):
            return None
        seconds = seconds_at(args[3])
        if seconds is not None and command == _FUTEX_WAIT_BITSET:
            seconds -= time.time() if operation & _FUTEX_REALTIME else time.monotonic()
        return {
            "on": "lock" if operation & _FUTEX_PRIVATE else "shared",
            "seconds": seconds,
            "address": args[0],
        }
    if call in ("poll", "ppoll"):
        entries = struct.iter_unpack("ihh", read(args[0], 8 * min(args[1], _MOST_DESCRIPTORS)))
        fds = [fd for fd, _, _ in entries if fd >= 0]
        return polling(fds, milliseconds(args[2]) if call == "poll" else seconds_at(args[2]))
    if call in ("select", "pselect"):
        count = min(args[0], _MOST_DESCRIPTORS)
        sets = [int.from_bytes(read(address, (count + 7) // 8), "little") for address in args[1:4] if address]
        fds = [fd for fd in range(count) if any(bits >> fd & 1 for bits in sets)]
        return polling(fds, seconds_at(args[4], 1e-6 if call == "select" else 1e-9))
    if call in ("epoll", "epoll2"):
        seconds = milliseconds(args[3]) if call == "epoll" else seconds_at(args[3])
        return {"on": "epoll", "seconds": seconds, "fds": args[:1]}
    if call == "transfer":
        return {"on": "transfer", "fds": args[:1]}
    if call == "wait4":
        return {"on": "child", "child": 0 if args[0] & _SIGN_OF_INT else args[0]}
    if call == "waitid":
        return {"on": "child", "child": args[1] if args[0] == _ONE_CHILD else 0}
    return {"on": "file" if call == "fcntl" else call} if call else None
