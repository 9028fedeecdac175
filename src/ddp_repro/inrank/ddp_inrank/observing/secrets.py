"""Tells the controller of the secrets that only this process has, so that it can hide them."""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import suppress
from typing import Any

from .. import SECRETS, credentials
from .events import run_file, write_whole
from .standins import Call, observe

_told: set[credentials.Secret] = set()


def install() -> None:
    """Output is shown as it comes, so a secret must be known as soon as `load_dotenv` sets it."""
    observe(os, "putenv", _note_variable)


def _note_variable(call: Call) -> None:
    tell(run_file(), (), {call.args[0]: call.args[1]})


def tell(folder: str, command: Any = None, env: Any = None) -> None:
    """Writes those not yet told to `folder`. The command and the variables default to this process's."""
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
