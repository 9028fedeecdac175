"""Finds the versions that a log states, as in a pasted `pip list` or `collect_env`."""

import re
from collections import defaultdict
from contextlib import suppress

from packaging.version import InvalidVersion, Version

_LONGEST_LINE = 200
_VERSION = r"v?(\d+\.\d+\.\d+[\w.+]*?)"
# A whole line each: "In PyTorch 2.6, we changed" and "requires torch==2.1.0" state nothing.
_STATED = re.compile(
    r"[\s*#>|`+-]*(?:\[\w+\]\s*)?(?:python-|py)?(torch[ _-]lightning|torchmetrics|lightning|torch)"
    rf"(?:\.__version__|[ _]version)?(?: \(e\.g\.[^)]*\))?[*`]*(?:\s*(?:==|[:=|])\**\s*|\s+)[`']?{_VERSION}"
    r"(?:\s+(?:py\w*[._]\S*|cuda\S*|/\S+)(?:\s+\S+)?)?[\s|*`']*",
    re.IGNORECASE,
)
_SIGNS = [re.compile(rf"{word}[^\n\d]{{1,30}}\d+\.\d") for word in ("orch", "ightning")]
_UPGRADED = re.compile(rf"automatically upgraded your loaded checkpoint from \S+ to {_VERSION}\.?\s")
_IN_PATH = re.compile(rf"-packages/(?:pytorch_)?(lightning|torchmetrics|torch)-{_VERSION}-py\d")

# The two are often installed side by side, in different versions.
_FILES_OF = {"lightning": "-packages/lightning/", "torch-lightning": "-packages/pytorch_lightning/"}


class ShownVersions:
    def __init__(self) -> None:
        self._seen: dict[str, set[Version]] = defaultdict(set)
        """By the name as the log writes it, less "py". With a capital, it may mean either Lightning."""
        self._in_frames: set[str] = set()

    def read(self, text: str) -> None:
        for line in _short_lines_with_signs(text):
            if stated := _STATED.fullmatch(line):
                self._add(stated[1].replace("_", "-"), stated[2])
        for version in _UPGRADED.findall(text):
            self._add("Lightning", version)
        for name, version in _IN_PATH.findall(text):
            self._add(name.capitalize(), version)
        self._in_frames.update(name for name, files in _FILES_OF.items() if files in text)

    @property
    def certain(self) -> dict[str, str]:
        """A report that names two versions of a package does not tell which one failed."""
        unused = _FILES_OF.keys() - self._in_frames if self._in_frames else ()
        versions: dict[str, set[Version]] = defaultdict(set)
        for name in self._seen.keys() - unused:
            versions["lightning" if "lightning" in name.lower() else name.lower()] |= self._seen[name]
        return {name: str(min(seen)) for name, seen in sorted(versions.items()) if len(seen) == 1}

    def _add(self, name: str, version: str) -> None:
        with suppress(InvalidVersion):
            release = Version(Version(version).public)
            self._seen[name].add(release)


def _short_lines_with_signs(text: str) -> set[str]:
    lines = set()
    for found in (found for sign in _SIGNS for found in sign.finditer(text)):
        before = text[max(0, found.start() - _LONGEST_LINE) : found.start()].rpartition("\n")[2]
        lines.add(before + text[found.start() : found.start() + _LONGEST_LINE].partition("\n")[0])
    return lines
