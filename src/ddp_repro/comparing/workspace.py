"""A fresh copy of the current folder for each step, so that no step touches another, or the original."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..environments import cache
from ..errors import HarnessError, UsageError

MOST_BYTES, MOST_FILES = 500 * 2**20, 20_000
_LEFT_OUT = {".git", ".hg", ".svn", ".tox", ".nox", "__pycache__", ".mypy_cache", ".ruff_cache"}


class Workspace:
    def __init__(self, original: Path | None, links: Sequence[Path], scratch: Path) -> None:
        """With no `original`, each step gets an empty folder."""
        self._original = original and original.resolve()
        self._scratch = scratch.resolve()
        # The same path for every step, so that it cannot be what differs between them.
        self.folder = self._scratch / ((self._original and self._original.name) or "step")
        self._shared = {self._checked(link) for link in links}
        self._folders: list[Path] = []
        self._files: list[Path] = []
        self._links: dict[Path, Path] = {}
        self._bytes: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        if self._original:
            self._list(self._original, self._original, ())

    def in_copy(self, path: Path) -> Path | None:
        """Where a path inside the original lies in the copy."""
        absolute = path.resolve()
        if self._original and absolute.is_relative_to(self._original):
            copy = self.folder / absolute.relative_to(self._original)
            return copy if copy.exists() else None
        return None

    def renew(self) -> None:
        self.discard()
        self.folder.mkdir()
        try:
            for path in self._folders:
                (self.folder / path).mkdir()
            for path in self._files:
                shutil.copy2(Path(self._original or "", path), self.folder / path)
            for path, target in self._links.items():
                (self.folder / path).symlink_to(target)
        except OSError as error:
            raise HarnessError(f"cannot copy the current folder: {error}") from None

    def discard(self) -> None:
        for parent, names, _ in os.walk(self.folder):  # a job may have left read-only folders
            for folder in (Path(parent, name) for name in names):
                if not folder.is_symlink():
                    folder.chmod(0o700)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _checked(self, link: Path) -> Path:
        path = Path(os.path.abspath(link))
        if not (self._original and path.exists() and self._original in path.parents):
            raise UsageError(f"--link {link} is not a path inside the folder that the steps copy")
        return path

    def _list(self, original: Path, folder: Path, followed: tuple[Path, ...]) -> None:
        for path in sorted(folder.iterdir()):
            relative, real = path.relative_to(original), Path(os.path.realpath(path))
            if path in self._shared:
                self._links[relative] = real
            elif self._is_left_out(real, path.name) or not path.exists() or real in followed:
                continue
            elif path.is_symlink() and real.is_relative_to(original):
                self._links[relative] = self.folder / real.relative_to(original)
            elif path.is_dir():
                # Also behind a link that leads outside: writing through that would not be contained.
                self._folders.append(relative)
                self._list(original, path, (*followed, real))
            elif stat.S_ISREG((status := path.stat()).st_mode):
                self._files.append(relative)
                self._count(relative.parts[0], status.st_size)

    def _is_left_out(self, path: Path, name: str) -> bool:
        is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
        return name in _LEFT_OUT or is_environment or path in (self._scratch, cache.root())

    def _count(self, top: str, size: int) -> None:
        self._bytes[top] += size
        self._counts[top] += 1
        limits = [
            (self._bytes, MOST_BYTES, f"{MOST_BYTES >> 20} MB"),
            (self._counts, MOST_FILES, f"{MOST_FILES:,} files"),
        ]
        for tally, limit, words in limits:
            if tally.total() > limit:
                raise UsageError(
                    f"each step copies the current folder, which holds over {words}: "
                    f"share what the job only reads, as with --link {tally.most_common(1)[0][0]}"
                )
