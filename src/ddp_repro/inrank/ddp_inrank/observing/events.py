"""Appends events to the run's log, one JSON object a line."""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import suppress
from types import FrameType
from typing import Iterable

from .. import EVENTS, IMPORT_ROOT, INTACT, LAUNCH_INDEX, PACKAGES, RUN_FOLDER

_folder = ""
_launch = 0
_packages: list[str] = []


def open_run() -> None:
    # Read once: the code under test is free to clear its environment.
    global _folder, _launch, _packages
    _folder = os.environ[RUN_FOLDER]
    _launch = int(os.environ[LAUNCH_INDEX])
    _packages = os.environ[PACKAGES].split(",")


def run_file(name: str = "") -> str:
    return os.path.join(_folder, name)


def emit(kind: str, **fields: object) -> None:
    if not _folder:
        return
    event = {"kind": kind, "pid": os.getpid(), "launch": _launch, "time": time.monotonic(), **fields}
    line = json.dumps(event).encode() + b"\n"
    with suppress(OSError):
        # Opened for each event, because the job may close or reuse any descriptor.
        log = os.open(run_file(EVENTS), os.O_WRONLY | os.O_APPEND)
        try:
            if os.write(log, line) == len(line):
                return
        finally:
            os.close(log)
    with suppress(OSError):
        os.unlink(run_file(INTACT))


def text(value: str) -> str:
    """Escape lone surrogates, which JSON readers refuse."""
    return value.encode(errors="backslashreplace").decode()


def describe_frames(frames: Iterable[tuple[FrameType, int | None]]) -> list[dict[str, object]]:
    return [
        {"file": text(frame.f_code.co_filename), "line": line or 0, "function": frame.f_code.co_name}
        for frame, line in frames
        if not frame.f_code.co_filename.startswith(IMPORT_ROOT)
    ]


def imported_versions() -> dict[str, str]:
    versions = {}
    for package in _packages:
        name = package.replace("-", "_")
        # Not getattr: a lazy module would run code for it.
        namespace = getattr(sys.modules.get(name), "__dict__", {})
        version = namespace.get("__version__") or _version_beside(name, namespace.get("__path__", ()))
        if version:
            versions[package] = str(version)
    return versions


def _version_beside(name: str, package_path: Iterable[str]) -> str | None:
    with suppress(OSError):
        for folder in package_path:
            for entry in os.listdir(os.path.dirname(folder)):
                if entry.lower().startswith(f"{name}-") and entry.endswith(".dist-info"):
                    return entry[len(name) + 1 : -len(".dist-info")]
    return None
