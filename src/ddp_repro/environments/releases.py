"""A package's releases, from the indexes of the user's interpreter, which each function takes as `python`."""

import functools
import platform
import sys
from bisect import bisect
from collections import defaultdict
from contextlib import suppress
from datetime import date
from typing import Any

import msgspec
from msgspec import Struct
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from ..errors import HarnessError, UsageError
from . import cache
from .malicious import is_malicious
from .uv_settings import sources_of

PYTHONS = [f"3.{minor}" for minor in range(8, 20)]


class Build(Struct, frozen=True):
    flavour: str
    """What follows the `+` in its version, if anything."""
    pythons: tuple[str, ...]
    """Those for which it can be installed on this machine."""


class Release(Struct, frozen=True):
    name: str
    version: str
    day: date | None
    builds: tuple[Build, ...]
    yanked: bool
    flavour: str = ""
    """The one that the user's pin names."""

    @property
    def pythons(self) -> set[str]:
        return {python for build in self.builds for python in build.pythons}

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}" + (f"+{self.flavour}" if self.flavour else "")

    @property
    def is_regular(self) -> bool:
        return not (
            self.yanked or Version(self.version).is_prerelease or is_malicious(self.name, self.version)
        )


def between(name: str, first: str | None, last: str | None, python: str) -> list[Release]:
    """The regular releases from one to the other, oldest first."""
    ends = [None if text is None else _end(name, text, python) for text in (first, last)]
    if ends[0] and ends[1] and ends[0] > ends[1]:
        ends.reverse()
    low, high = ends
    regular = (each for each in _listed(name, python) if each.is_regular)
    return [each for each in regular if (low or Version("0")) <= (v := Version(each.version)) <= (high or v)]


def _end(name: str, text: str, python: str) -> Version:
    release = exactly(name, text, python)
    if not release.is_regular:
        raise UsageError(
            f"{name} {text} is {'yanked' if release.yanked else 'a pre-release'}: choose another end"
        )
    return Version(release.version)


def newest_matching(requirement: Requirement, python: str) -> Release:
    name, specifiers = canonicalize_name(requirement.name), list(requirement.specifier)
    if len(specifiers) == 1 and specifiers[0].operator in ("==", "===") and "*" not in specifiers[0].version:
        release = exactly(name, specifiers[0].version, python)
        return msgspec.structs.replace(release, flavour=Version(specifiers[0].version).local or "")
    matching = [
        each for each in _listed(name, python) if each.is_regular and each.version in requirement.specifier
    ]
    if not matching:
        raise UsageError(f"no release matches {requirement}")
    return matching[-1]


def exactly(name: str, text: str, python: str) -> Release:
    try:
        version = Version(Version(text).public)
    except InvalidVersion:
        raise UsageError(f"{text!r} is not a version") from None
    if is_malicious(name, text):
        raise UsageError(f"{name} {text} was a malicious upload, and is never installed")
    for listing in (_remembered, _listed):  # a known release needs no network
        if found := [each for each in listing(name, python) if Version(each.version) == version]:
            return found[0]
    regular = [each.version for each in _listed(name, python) if each.is_regular]
    above = bisect(regular, version, key=Version)
    near = regular[max(above - 1, 0) : above + 1]
    raise UsageError(f"{name} has no release {text}; the nearest: {', '.join(near) or 'none'}")


def has_dates(name: str, python: str) -> bool:
    """PyTorch's own indexes give no upload times."""
    with suppress(UsageError):
        return all(each.day for each in _remembered(name, python) or _listed(name, python))
    return True


def _key(name: str, python: str) -> object:
    return ["builds", name, sources_of(python).key]


def _remembered(name: str, python: str) -> list[Release]:
    return msgspec.convert(cache.recall(_key(name, python)) or [], list[Release])


@functools.cache
def _listed(name: str, python: str) -> list[Release]:
    from .listing import links_to  # its HTTP client is slow to import

    try:
        releases = _releases(name, list(links_to(name, sources_of(python))))
    except HarnessError as error:
        if not (releases := _remembered(name, python)):
            raise
        print(f"{error}; going by the releases that it listed earlier", file=sys.stderr)
        return releases
    if not releases:
        raise UsageError(f"the index has no package named {name!r}")
    cache.remember(_key(name, python), msgspec.to_builtins(releases))
    return releases


def _releases(name: str, links: list[Any]) -> list[Release]:
    files = defaultdict(list)
    for link in links:
        with suppress(ValueError):
            wheel = parse_wheel_filename(link.filename) if link.is_wheel else None
            package, version = wheel[:2] if wheel else parse_sdist_filename(link.filename)
            if package == name:
                files[Version(version.public)].append(
                    (link, wheel[3] if wheel else None, version.local or "")
                )
    return [_release(name, version, files[version]) for version in sorted(files)]


def _release(name: str, version: Version, files: list[Any]) -> Release:
    days = [link.upload_time.date() for link, _, _ in files if link.upload_time]
    # Build from source only what has no wheel at all.
    usable = [(link, tags, flavour) for link, tags, flavour in files if tags] or files
    pythons: dict[str, set[str]] = defaultdict(set)
    for link, tags, flavour in usable:
        pythons[flavour].update(python for python in PYTHONS if _installs(link, tags, python))
    builds = tuple(Build(flavour, tuple(sorted(pythons[flavour]))) for flavour in sorted(pythons))
    yanked = all(link.yank_reason is not None for link, _, _ in files)
    return Release(name, str(version), min(days, default=None), builds, yanked)


def _installs(link: Any, tags: Any, python: str) -> bool:
    with suppress(InvalidSpecifier):
        if f"{python}.99" not in SpecifierSet(link.requires_python or ""):
            return False
    return tags is None or any(
        (tag.platform == "any" or ("linux" in tag.platform and tag.platform.endswith(platform.machine())))
        and (tag.abi == "abi3" or tag.interpreter in ("py3", f"cp{python.replace('.', '')}"))
        for tag in tags
    )
