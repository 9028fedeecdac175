"""The cache of installed packages. An entry appears whole or not at all, and is not pruned while in use."""

import fcntl
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from platformdirs import user_cache_path

from ..errors import HarnessError

_READY = "ready"
_in_use: dict[Path, IO[bytes]] = {}


def root() -> Path:
    return Path(os.environ.get("DDP_REPRO_CACHE") or user_cache_path("ddp-repro")).absolute()


def digest(key: object) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:12]


def entry(label: str, key: object, build: Callable[[Path], None]) -> Path:
    """The folder for `key`, which `build` fills the first time."""
    folder = root() / "entries" / f"{label}-{digest(key)}"
    if folder not in _in_use:
        # Shared, and held until this process ends: pruning needs it for itself.
        _in_use[folder] = _lock(folder, "use", fcntl.LOCK_SH)
    with _lock(folder, "build", fcntl.LOCK_EX):
        if not (folder / _READY).exists():
            shutil.rmtree(folder, ignore_errors=True)  # what a killed install left
            folder.mkdir(parents=True)
            try:
                build(folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        (folder / _READY).touch()
    return folder


def _lock(folder: Path, purpose: str, mode: int) -> IO[bytes]:
    path = root() / "locks" / f"{folder.name}.{purpose}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("ab")
    except OSError as error:
        raise HarnessError(f"cannot write to {root()} ({error.strerror}): set DDP_REPRO_CACHE") from None
    try:
        fcntl.flock(file, mode)
    except BlockingIOError:
        file.close()
        raise
    return file


def recall(key: object) -> Any:
    try:
        return json.loads((root() / "answers" / digest(key)).read_bytes())
    except (OSError, ValueError):
        return None


def remember(key: object, answer: object) -> None:
    """Keep an index's or the resolver's answer. One that is cut short reads as none."""
    (root() / "answers").mkdir(parents=True, exist_ok=True)
    (root() / "answers" / digest(key)).write_text(json.dumps(answer))


@dataclass(frozen=True)
class Entry:
    name: str
    bytes: int
    idle_days: float


def entries() -> Iterator[Entry]:
    for folder in sorted((root() / "entries").glob("*")):
        marker = folder / _READY if (folder / _READY).exists() else folder
        size = sum(
            os.lstat(Path(parent, name)).st_size for parent, _, names in os.walk(folder) for name in names
        )
        yield Entry(folder.name, size, (time.time() - marker.stat().st_mtime) / 86400)


def remove(name: str) -> bool:
    """False if a running command uses it."""
    folder = root() / "entries" / name
    try:
        with _lock(folder, "use", fcntl.LOCK_EX | fcntl.LOCK_NB):
            (folder / _READY).unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
    except BlockingIOError:
        return False
    return True


def forget_answers() -> None:
    shutil.rmtree(root() / "answers", ignore_errors=True)
