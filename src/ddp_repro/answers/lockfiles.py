"""Reads the versions in a lock file, a requirements file, `pip freeze` output or conda's environment.yml."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
from packaging.markers import InvalidMarker, Marker, UndefinedComparison
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..errors import UsageError

LARGEST = 32 * 2**20
_LOCKED = re.compile(r"^\[\[packages?]]", re.MULTILINE)
_LOCKED_NAME = re.compile(r"""^name\s*=\s*["'](.+?)["']""", re.MULTILINE)
_LOCKED_VERSION = re.compile(r"""^version\s*=\s*["'](.+?)["']""", re.MULTILINE)
_CONDA_FILE = re.compile(r"^dependencies\s*:", re.MULTILINE)
_CONDA_NAMES = dict.fromkeys(("pytorch", "pytorch-gpu", "pytorch-cpu"), "torch")
_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[ =]*(.+)")
_REQUIREMENT = re.compile(r"(?:\S+::)?([A-Za-z0-9][\w.-]*)\s*(?:\[[^]]*])?\s*([^;]*?)\s*(?:;(.*))?")
_EXACT = re.compile(
    r"===?\s*v?(?P<pip>\d[\w.+!-]*)(?:=\S+)?"
    r"|=?\s*(?P<conda>\d+\.\d+\.\d[\w.+]*)(?:[=\s].*)?"  # conda's `=2.1` stands for any 2.1
    r"|@.*/\w+-(?P<wheel>\d[^-/]*)-[^/]*\.whl\b.*"
)
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
_PYTHONS = [f"3.{minor}" for minor in range(8, 21)]


class _Entry(NamedTuple):
    name: str
    version: str | None
    markers: tuple[str, ...] = ()
    """It applies if any of them holds."""
    wanted: str | None = None
    """As a requirement writes it."""

    def allows(self, version: str) -> bool:
        if self.wanted is None:
            return False
        try:
            return SpecifierSet(re.sub(r"^=?\s*([\d.]*\d)[.*]*$", r"==\1.*", self.wanted)).contains(
                version, True
            )
        except InvalidSpecifier:  # an address, which tells no version
            return False


@dataclass
class VersionsFile:
    path: Path
    entries: dict[str, list[_Entry]] = field(default_factory=dict)

    def version_of(self, package: str, python: str) -> str | None:
        """On Linux. Between the releases for different Pythons, that for `python` is chosen."""
        pinned = [each for each in self.entries.get(package, ()) if each.version]
        fitting = [each for each in pinned if _applies(each, _PYTHONS)]
        if len(_releases(fitting)) > 1:
            fitting = [each for each in fitting if _applies(each, [python])] or fitting
        if len(releases := _releases(fitting)) > 1:
            raise UsageError(
                f"{self.path} has {package} {' and '.join(releases)}: "
                f"name yours beside the file, as in {package}=={releases[-1]}"
            )
        if not fitting:
            return None
        return fitting[0].version if len({each.version for each in fitting}) == 1 else releases[0]


def read_versions_file(path: Path, known: Collection[str]) -> VersionsFile:
    """The kind of file is told from its text, so it may have any name, or be a pipe."""
    file = VersionsFile(path)
    try:
        for entry in _entries(path, known, ()):
            file.entries.setdefault(entry.name, []).append(entry)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is malformed: {' '.join(str(error).split())}") from None
    return file


def _entries(path: Path, known: Collection[str], including: tuple[Path, ...]) -> Iterator[_Entry]:
    text = _text(path)
    including = (*including, path.resolve())
    if _LOCKED.search(text):
        for table in _LOCKED.split(text)[1:]:
            yield from _locked(table, known)
        return
    lines = _conda_lines(text) if _CONDA_FILE.search(text) else text.replace("\\\n", " ").splitlines()
    for line in lines:
        line = re.split(r"(?:^|\s)#|\s--\w", line.strip(), maxsplit=1)[0].strip()
        if included := _INCLUDE.fullmatch(line):
            other = path.parent / included[2].strip("\"'").removeprefix("file:")
            if "://" not in included[2] and other.resolve() not in including:
                yield from _entries(other, known, including)
        elif requirement := _REQUIREMENT.fullmatch(line):
            yield _required(*requirement.groups())


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > LARGEST:
        raise UsageError(f"{path} is over {LARGEST // 2**20} MB, which no list of versions is")
    return data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n")


def _locked(table: str, known: Collection[str]) -> Iterator[_Entry]:
    """One package of uv, Poetry or pylock.toml. To parse all of a large lock file would take a second."""
    if not (named := _LOCKED_NAME.search(table)):
        return
    name = canonicalize_name(named[1])
    if name not in known:
        version = _LOCKED_VERSION.search(table)
        yield _Entry(name, version and version[1])
        return
    package: dict[str, Any] = msgspec.toml.decode(re.sub(r"(?m)^\[(\[?)packages?\.", r"[\1", table))
    source = package.get("source", {})
    is_checkout = {"git", "vcs", "directory", "editable"} & {*package, *source, source.get("type")}
    markers = package.get("resolution-markers") or package.get("marker") or package.get("markers") or ()
    if isinstance(markers, Mapping):  # Poetry has one for each group
        markers = markers.values()
    markers = (markers,) if isinstance(markers, str) else tuple(markers)
    yield _Entry(name, None if is_checkout else _valid(package.get("version")), _checked(markers))


class _Environment(msgspec.Struct):
    dependencies: list[str | dict[str, list[str] | None] | None] | None


def _conda_lines(text: str) -> Iterator[str]:
    for each in msgspec.yaml.decode(text, type=_Environment).dependencies or ():
        yield from (each.get("pip") or ()) if isinstance(each, dict) else filter(None, [each])


def _required(name: str, wanted: str, marker: str | None) -> _Entry:
    package = canonicalize_name(name)
    wanted = wanted.strip("() ")
    clauses = (each.strip() for each in wanted.split(",") if "==" in each)
    exact = next(filter(None, map(_EXACT.fullmatch, (unquote(wanted), *clauses))), None)
    version = _valid(exact[exact.lastgroup or 0]) if exact else None
    return _Entry(_CONDA_NAMES.get(package, package), version, _checked((marker,) if marker else ()), wanted)


def _valid(version: object) -> str | None:
    try:
        return str(Version(str(version)))
    except InvalidVersion:
        return None


def _checked(markers: tuple[str, ...]) -> tuple[str, ...]:
    """Which extras and groups are installed is unknown, so a marker that names any may hold."""
    names_extras = any(re.search(r"\b(extras?|dependency_groups)\b", marker) for marker in markers)
    return () if names_extras else markers


def _applies(entry: _Entry, pythons: Collection[str]) -> bool:
    settings = [{**_LINUX, "python_version": each, "python_full_version": f"{each}.99"} for each in pythons]
    try:
        markers = [Marker(marker.strip()) for marker in entry.markers]
        return not markers or any(marker.evaluate(setting) for marker in markers for setting in settings)
    except (InvalidMarker, UndefinedComparison) as error:
        raise UsageError(f"bad marker for {entry.name}: {str(error).splitlines()[0]}") from None


def _releases(entries: Collection[_Entry]) -> list[str]:
    """2.5.1 and 2.5.1+cpu are one release."""
    return [str(each) for each in sorted({Version(Version(entry.version or "").public) for entry in entries})]
