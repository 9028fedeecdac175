"""Finds and parses the source files that a job's imports would run, without running them."""

import ast
import functools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import BYTECODE_SUFFIXES, EXTENSION_SUFFIXES
from pathlib import Path

from .job import Job

_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Sources:
    """The import path of one job, as it is now."""

    def __init__(self, job: Job, env: Mapping[str, str]) -> None:
        self.script = None if job.program[0] == "-m" else (job.cwd / job.program[0]).resolve()
        first = [] if job.call else [self.script.parent if self.script else job.cwd]
        folders = [*first, *(job.cwd / entry for entry in env["PYTHONPATH"].split(os.pathsep))]
        if job.python == sys.executable:
            folders += (Path(entry) for entry in sys.path if not _is_standard_library(entry))
        self.folders = list(dict.fromkeys(folders))
        self._listings: dict[Path, frozenset[str]] = {}
        self.own_folders = [folder for folder in self.folders if folder in first or not self._is_site(folder)]

    def files(self, name: str, folders: Sequence[Path]) -> Iterator[Path]:
        """What importing that name runs, outermost first. A compiled module counts, and has no source."""
        for part in filter(None, name.split(".")):
            file = next(filter(None, (self._file(part, folder) for folder in folders)), None)
            if file is None:  # a namespace package, or no module at all
                folders = [folder / part for folder in folders if part in self._listing(folder)]
                continue
            yield file
            folders = [file.parent] if is_package(file) else []

    def _file(self, part: str, folder: Path) -> Path | None:
        if part in self._listing(folder) and (package := self._module("__init__", folder / part)):
            return package
        return self._module(part, folder)

    def _module(self, stem: str, folder: Path) -> Path | None:
        listing = self._listing(folder)
        for suffix in (*EXTENSION_SUFFIXES, ".py", *BYTECODE_SUFFIXES):
            if stem + suffix in listing:
                return folder / (stem + suffix)
        return None

    def _is_site(self, folder: Path) -> bool:
        return any(entry.endswith(".dist-info") for entry in self._listing(folder))

    def _listing(self, folder: Path) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]


def _is_standard_library(entry: str) -> bool:
    return _STANDARD_LIBRARY in (entry, entry.removesuffix("/lib-dynload"))


def is_package(file: Path) -> bool:
    return file.name.startswith("__init__.")


def packages_around(file: Path) -> list[Path]:
    """The `__init__.py` files that run before this one, outermost first."""
    package = file.parent / "__init__.py"
    return [*packages_around(file.parent), package] if file.name and package.is_file() else []


def imports_in(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """Each name, and the number of dots before it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((f"{node.module or ''}.{alias.name}", node.level) for alias in node.names)


@functools.lru_cache(maxsize=256)
def parse(source: bytes) -> ast.Module:
    return ast.parse(source)
