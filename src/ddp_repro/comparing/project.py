"""Which folders make up the user's project."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..inrank.ddp_inrank import IMPORT_ROOT

_REPOSITORIES = (".git", ".hg", ".svn", ".jj")
_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", ".project-root")


@dataclass(frozen=True)
class Project:
    """Every path is free of links."""

    current: Path
    script: Path | None = None
    sources: tuple[Path, ...] = ()
    """The folders that the job imports the user's code from."""
    roots: tuple[Path, ...] = ()
    """That of the current folder first, then those of code that lies elsewhere."""
    surroundings: Path | None = None
    """The folder above the current one, where that is no part of the project."""


def find_project(current: Path, script: Path | None, import_folders: Iterable[Path]) -> Project:
    current, script = current.resolve(), script and script.parent.resolve() / script.name
    root = _root_of(current)
    folders = [*([script.resolve().parent] if script else []), *map(Path.resolve, import_folders)]
    sources = [
        folder
        for folder in dict.fromkeys(folders)
        if os.path.isdir(folder)
        and (folder.is_relative_to(root) or not (_is_everyones(folder) or _holds_this_tool(folder)))
        and not _is_installed(folder, current)
    ]
    roots = dict.fromkeys([root, *(_root_of(each) for each in sources if not each.is_relative_to(root))])
    has_surroundings = root == current and not _is_everyones(current.parent)
    return Project(
        current, script, tuple(sources), tuple(roots), current.parent if has_surroundings else None
    )


def is_environment(folder: Path) -> bool:
    return _has_any(folder, ("pyvenv.cfg", "conda-meta"))


def _root_of(folder: Path) -> Path:
    """The nearest repository, or else the outermost folder with a marker, or else the folder itself."""
    above = [each for each in (folder, *folder.parents) if not _is_everyones(each)]
    repositories = (each for each in above if _has_any(each, _REPOSITORIES))
    marked = (each for each in reversed(above) if _has_any(each, _MARKERS))
    return next(repositories, None) or next(marked, folder)


def _is_everyones(folder: Path) -> bool:
    """Such a folder is no project, even with a repository of dotfiles or a stray setup.py in it."""
    common = (os.path.expanduser("~"), tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm")
    return any(Path(each).resolve().is_relative_to(folder) for each in common)


def _holds_this_tool(folder: Path) -> bool:
    return Path(IMPORT_ROOT).resolve().is_relative_to(folder)


def _is_installed(folder: Path, current: Path) -> bool:
    above = [each for each in (folder, *folder.parents) if not current.is_relative_to(each)]
    return any(each.name.endswith("-packages") or is_environment(each) for each in above)


def _has_any(folder: Path, names: Iterable[str]) -> bool:
    return any(os.path.exists(folder / name) for name in names)
