"""Starts and ends commands, and reads what `watch` says of them."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from ddp_repro.cluster.merge import merge
from ddp_repro.cluster.view import read_views
from ddp_repro.errors import UsageError
from ddp_repro.outcomes.model import Outcome

DDP_REPRO = (sys.executable, "-m", "ddp_repro")


@contextmanager
def started(
    command: Sequence[str], env: Mapping[str, str] = os.environ, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """On leaving, all that the command started is killed, orphans too, and their temporary files go."""
    with (
        tempfile.TemporaryDirectory(prefix="benchmark-", ignore_cleanup_errors=True) as own,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, env={**env, "TMPDIR": own}, **options) as process,
    ):
        try:
            yield process
        finally:
            while descendants := _using(own):
                for descendant in descendants:
                    with suppress(psutil.NoSuchProcess):
                        descendant.kill()
            process.kill()


def _using(temporary_folder: str) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).environ().get("TMPDIR") == temporary_folder:
                found.append(process)
    return found


def inspect(shared: Path) -> Outcome | None:
    """What `ddp-repro inspect` reports, without the cost of starting it. None before the first view."""
    try:
        return merge(read_views(shared), time.time())
    except UsageError:
        return None
