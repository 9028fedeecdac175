"""Notices that what a server imported is no longer what is on disk.

Comparing its thousands of files takes 10 ms, so that is done only when there is a sign of a change.
"""

from __future__ import annotations

import ctypes
import os
import sys
import time
from contextlib import suppress
from typing import Any, Collection, Iterable

_INSTALLED = (".dist-info", ".egg-info", ".egg-link", ".pth")
_IN_MODIFY, _IN_MOVE, _IN_CREATE, _IN_DELETE, _IN_DELETE_SELF, _IN_MOVE_SELF = 2, 0xC0, 256, 512, 1024, 2048
_ANY_CHANGE = _IN_MODIFY | _IN_MOVE | _IN_CREATE | _IN_DELETE | _IN_DELETE_SELF | _IN_MOVE_SELF
_libc = ctypes.CDLL(None)


def take_stock(files: Collection[str], sought: Iterable[str], since: int) -> dict[str, Any]:
    """The state of these files, and of the folders where a new file could change an import."""
    stems = {name.rpartition(".")[2] for name in sought}
    path = [folder for folder in sys.path if os.path.isabs(folder)]
    listings = {folder: _listing(folder, stems) for folder in {*path, *map(os.path.dirname, files)}}
    path_files = (f"{folder}/{name}" for folder in path for name in listings[folder] if name.endswith(".pth"))
    stamps = {file: _stamp(file) for file in (*files, *path_files)}
    now = time.time_ns()
    return {
        "path": path,
        "stems": stems,
        "listings": listings,
        # One that was written meanwhile may have been read before that.
        "stamps": {
            file: () if stamp and since < stamp[1] < now and not _is_generated(file) else stamp
            for file, stamp in stamps.items()
        },
    }


def _is_generated(file: str) -> bool:
    return os.path.basename(file).startswith("_remote_module")  # torch writes it, to import it


class Lookout:
    """Watches the stock of one process of a server, and of its branches."""

    def __init__(self) -> None:
        self._events: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._changes = 0

    def is_stale(self, stock: dict[str, Any]) -> bool:
        if "is_watched" not in stock:
            folders = {
                os.path.dirname(os.path.realpath(file)) for file in filter(os.path.islink, stock["stamps"])
            }
            folders.update(map(os.path.dirname, stock["stamps"]))
            watches = [
                _libc.inotify_add_watch(self._events, os.fsencode(each), _ANY_CHANGE) for each in folders
            ]
            stock["is_watched"] = min(watches, default=0) >= 0
        with suppress(OSError):
            while os.read(self._events, 65536):
                self._changes += 1
        # Every install touches a folder of the path, also one that another machine makes.
        signs = (self._changes, *map(_stamp, stock["path"]))
        if stock["is_watched"] and stock.get("fresh_at") == signs:
            return False
        if _differs(stock):
            return True
        stock["fresh_at"] = signs
        return False

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._events)


def _differs(stock: dict[str, Any]) -> bool:
    return any(_stamp(file) != stamp for file, stamp in stock["stamps"].items()) or any(
        _listing(folder, stock["stems"]) != listing for folder, listing in stock["listings"].items()
    )


def _listing(folder: str, stems: Collection[str]) -> set[str]:
    try:
        names = os.listdir(folder)
    except OSError:
        return set()
    return {name for name in names if name.endswith(_INSTALLED) or name.partition(".")[0] in stems}


def _stamp(file: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
