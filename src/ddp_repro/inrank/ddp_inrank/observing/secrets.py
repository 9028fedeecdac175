"""Tells the controller of the secrets that only this process has, so that it can hide them."""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import suppress
from typing import Any

from .. import SECRETS, credentials
from .events import write_whole

_told: set[credentials.Secret] = set()


def tell(folder: str, command: Any = None, env: Any = None) -> None:
    """Those in this process's command and environment, or in those that `subprocess.Popen` was given."""
    with suppress(Exception):
        variables = [(os.fsdecode(name), os.fsdecode(value)) for name, value in (env or os.environ).items()]
        found = {*credentials.in_variables(variables), *credentials.in_command(_words(command))}
        if folder and found - _told:
            path = os.path.join(folder, SECRETS.format(f"{os.getpid()}-{time.monotonic_ns()}"))
            write_whole(path, json.dumps(sorted(found - _told)).encode())
            _told.update(found)


def _words(command: Any) -> list[str]:
    if command is None:
        return sys.argv
    if isinstance(command, (str, bytes)):
        return ["-c", os.fsdecode(command)]
    # Any other iterable could be used up.
    return [os.fsdecode(word) for word in command] if isinstance(command, (list, tuple)) else []
