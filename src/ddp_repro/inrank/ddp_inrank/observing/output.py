"""Gives each rank an output file of its own, also a rank that the job itself started."""

import os
from contextlib import suppress
from typing import Iterable

from .. import OUTPUT
from .events import run_file


def take_own_output() -> None:
    """Redirect the streams that still lead to the run's folder; the job's own pipes and files stay."""
    with suppress(OSError):
        ours = [fd for fd in (1, 2) if os.readlink(f"/proc/self/fd/{fd}").startswith(run_file())]
        send_output_to(run_file(), ours)


def send_output_to(folder: str, streams: Iterable[int]) -> None:
    path = os.path.join(folder, OUTPUT.format(os.getpid()))
    output = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    for fd in streams:
        os.dup2(output, fd)
    os.close(output)
