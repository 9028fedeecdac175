"""Appends events to the run's log, one JSON object a line."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from json import dumps
from os import close, getpid, write
from os import open as open_descriptor
from time import monotonic
from types import CodeType, FrameType, TracebackType
from typing import Iterable

from .. import EVENTS, IMPORT_ROOT, INTACT, LAUNCH_INDEX, LAYER, PACKAGES, RUN_FOLDER

_folder = ""
_launch = 0
_packages: dict[str, str] = {}


def open_run() -> None:
    # Read once: the code under test is free to clear its environment.
    global _folder, _launch, _packages
    _folder = os.environ[RUN_FOLDER]
    _launch = int(os.environ[LAUNCH_INDEX])
    _packages = json.loads(os.environ[PACKAGES])


def is_open() -> bool:
    """False in a warm server, which belongs to no run."""
    return bool(_folder)


def run_file(name: str = "") -> str:
    return os.path.join(_folder, name)


def emit(kind: str, **fields: object) -> None:
    """Uses functions that were bound at import, since a test may have patched their modules."""
    if not _folder:
        return
    event = {"kind": kind, "pid": getpid(), "launch": _launch, "time": monotonic(), **fields}
    if not append_line(run_file(EVENTS), dumps(event)):
        with suppress(OSError):
            os.unlink(run_file(INTACT))


def append_line(path: str, content: str) -> bool:
    """Returns whether all of it was written."""
    line = content.encode() + b"\n"
    with suppress(OSError):
        # Opened for each line, because the job may close or reuse any descriptor.
        log = open_descriptor(path, os.O_WRONLY | os.O_APPEND)
        try:
            return write(log, line) == len(line)
        finally:
            close(log)
    return False


def write_whole(path: str, content: bytes) -> None:
    """The controller finds all of the file, or none of it."""
    with os.fdopen(open_descriptor(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as new:
        new.write(content)
    os.replace(f"{path}.new", path)


def package_modules() -> list[str]:
    return list(_packages.values())


def text(value: str) -> str:
    """Escape lone surrogates, which JSON readers refuse."""
    return value.encode(errors="backslashreplace").decode()


def frames_of(trace: TracebackType | None) -> list[tuple[FrameType, int]]:
    """As `traceback.walk_tb`, whose module a job need not have imported."""
    frames = []
    while trace:
        frames.append((trace.tb_frame, trace.tb_lineno))
        trace = trace.tb_next
    return frames


def describe_frames(frames: Iterable[tuple[FrameType, int | None]]) -> list[dict[str, object]]:
    return [
        {"file": text(frame.f_code.co_filename), "line": line or 0, "function": frame.f_code.co_name}
        for frame, line in frames
        if not frame.f_code.co_filename.startswith(IMPORT_ROOT)
    ]


def describe_code(code: CodeType) -> dict[str, object]:
    return {"file": text(code.co_filename), "line": code.co_firstlineno, "function": code.co_name}


def imported_versions() -> dict[str, str]:
    versions = {}
    for package, module in _packages.items():
        # Not getattr: a lazy module would run code for it.
        namespace = getattr(sys.modules.get(module), "__dict__", {})
        stated, file = namespace.get("__version__"), namespace.get("__file__") or ""
        # In a layer the metadata is exact, where a module may misstate its version.
        version = _version_beside(package, module, file) if LAYER in file or not stated else None
        if version or stated:
            versions[package] = str(version or stated)
    return versions


def _version_beside(package: str, module: str, file: str) -> str | None:
    prefix = package.replace("-", "_") + "-"
    with suppress(OSError):
        for entry in os.listdir(file.rpartition(f"/{module}")[0]):
            if entry.lower().startswith(prefix) and entry.endswith(".dist-info"):
                return entry[len(prefix) : -len(".dist-info")]
    return None
