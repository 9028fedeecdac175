"""Starts and ends commands, and reads what `watch` says of them."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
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
def started(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """On leaving, whatever still runs below the command is killed, and then the command."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        child.kill()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)  # a watcher removes its scratch folder
                process.kill()


def inspect(shared: Path) -> Outcome | None:
    """What `ddp-repro inspect` reports, without the cost of starting it. None before the first view."""
    try:
        return merge(read_views(shared), time.time())
    except UsageError:
        return None
