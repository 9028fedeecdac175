"""Moves a server's memory into huge pages, so that each fork and each exit has far fewer pages to handle."""

from __future__ import annotations

import ctypes
import re
from contextlib import suppress
from pathlib import Path
from typing import Iterator

_HUGE, _PAGES_IN_ONE = 2**21, 512
_MADV_COLLAPSE = 25
# The memory is copied, and so no longer shared with the rest of the server.
_FEWEST_FREE_KB = 8 * 2**20


def collapse() -> None:
    """Does nothing before Linux 6.1, or where memory is short."""
    libc, present = ctypes.CDLL(None), ctypes.create_string_buffer(_PAGES_IN_ONE)
    with suppress(OSError):
        free = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
        if not free or int(free[1]) < _FEWEST_FREE_KB or _has_a_limit():
            return
        for start in _heap():
            span = ctypes.c_void_p(start), ctypes.c_size_t(_HUGE)
            # One that is mostly empty would only grow.
            if libc.mincore(*span, present) == 0 and present.raw.count(1) > _PAGES_IN_ONE * 3 // 4:
                libc.madvise(*span, _MADV_COLLAPSE)


def _has_a_limit() -> bool:
    """In a container or under Slurm, the machine's free memory says nothing."""
    for own in re.findall(r"^(?:0:|\d+:memory):/(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE):
        for group in (Path(own), *Path(own).parents):
            for name in (f"{group}/memory.max", f"memory/{group}/memory.limit_in_bytes"):
                with suppress(OSError, ValueError):
                    if int(Path("/sys/fs/cgroup", name).read_text()) < 2 * 1024 * _FEWEST_FREE_KB:
                        return True
    return False


def _heap() -> Iterator[int]:
    """The start of each whole huge page in the private memory that no file backs."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, rights, _, _, _, *name = line.split()
        if rights == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = (int(address, 16) for address in span.split(b"-"))
            yield from range(start + -start % _HUGE, end - _HUGE + 1, _HUGE)
