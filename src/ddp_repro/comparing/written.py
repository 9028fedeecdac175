"""Lists the files that a step wrote, under names that are the same in another run."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from .snapshot import Snapshot

_VARYING = re.compile(
    r"(?<=tfevents\.)[^/]+|(\d{4}-\d\d-\d\d|[A-Z][a-z]{2}\d\d(?=_\d))|\d\d[-:]\d\d[-:]\d\d"
    r"|\d{8,}(?:[-_]\d{6})?|(?<![\d.])\d+\.\d+"
)
_OF_PYTHON_AND_TORCH = ("__pycache__", "torchinductor_")


def written_files(places: Mapping[Path, Path], since: int, snapshot: Snapshot) -> dict[str, str]:
    """`places` has the folder that takes the writes to each path. `since` is a time of change, in ns."""
    kinds = defaultdict(set)
    for path, file in _files(places, snapshot):
        with suppress(OSError):
            status = file.lstat()
            if status.st_ctime_ns > since and stat.S_ISLNK(status.st_mode):
                kinds[_name(path, snapshot)].add(_link(path, file))
            elif status.st_ctime_ns > since and stat.S_ISREG(status.st_mode):
                kinds[_name(path, snapshot)].add("a file" if status.st_size else "an empty file")
    return {name: " and ".join(sorted(each)) for name, each in kinds.items()}


def _files(places: Mapping[Path, Path], snapshot: Snapshot) -> Iterator[tuple[Path, Path]]:
    """It follows no link: in a plain copy, that would count as the job's use of it."""
    folders = list(places.items())
    for seen_as, folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield seen_as / entry.name, Path(entry)
                elif not _is_a_cache(seen_as / entry.name, snapshot):
                    folders.append((seen_as / entry.name, Path(entry)))


def _is_a_cache(folder: Path, snapshot: Snapshot) -> bool:
    is_own = folder in snapshot.folders or folder.is_relative_to(snapshot.project.current)
    return folder.name.startswith(_OF_PYTHON_AND_TORCH) or (folder.name.startswith(".") and not is_own)


def _name(path: Path, snapshot: Snapshot) -> str:
    name = min(os.path.relpath(path, snapshot.project.current), str(path), key=len)
    return _VARYING.sub("…", name.encode(errors="backslashreplace").decode())


def _link(path: Path, file: Path) -> str:
    text = os.readlink(file)
    target = Path(os.path.normpath(path.parent / text))
    if target == path or Path(text) == file:
        return "a link to itself"
    beside = os.path.normpath(file.parent / os.path.relpath(target, path.parent))
    is_broken = not (os.path.lexists(beside) or os.path.lexists(target))
    return f"a {'broken ' if is_broken else ''}link to {_VARYING.sub('…', target.name)}"
