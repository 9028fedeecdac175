"""The private folder and the port of one run."""

import ctypes
import os
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from ..errors import HarnessError
from ..inrank.ddp_inrank import CALL, EVENTS, INTACT
from .calls import Call
from .launchers import ADDRESS

_RESERVED_FOR_EVENTS = 512 * 1024
_KEEP_SIZE, _PUNCH_HOLE = 1, 2
_fallocate = ctypes.CDLL(None).fallocate


@contextmanager
def run_folder(call: Call | None, place: AbstractContextManager[Path]) -> Iterator[Path]:
    with ExitStack() as cleanup:
        try:
            folder = cleanup.enter_context(place)
            (folder / INTACT).touch()
            (folder / CALL).write_bytes(call.payload if call else b"-")  # also finds a disk that is full
            (folder / EVENTS).touch()
            # A job that fills the disk can then still tell how it ended.
            _allocate(folder / EVENTS, _KEEP_SIZE, 0, _RESERVED_FOR_EVENTS)
        except OSError as error:
            raise HarnessError(f"cannot make a temporary folder ({error.strerror}): set TMPDIR") from None
        yield folder


def discard_range(file: Path, start: int, end: int) -> None:
    """Give the disk space back while writers go on appending."""
    _allocate(file, _KEEP_SIZE | _PUNCH_HOLE, start, end - start)


def _allocate(file: Path, mode: int, start: int, length: int) -> None:
    fd = os.open(file, os.O_WRONLY)
    _fallocate(fd, mode, ctypes.c_int64(start), ctypes.c_int64(length))
    os.close(fd)


@contextmanager
def reserved_port() -> Iterator[int]:
    """Bound but not listening: the kernel gives it to no other run, yet torch can still listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((ADDRESS, 0))
        yield holder.getsockname()[1]
