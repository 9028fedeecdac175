"""A package's releases, from the user's indexes."""

import functools
import os
import platform
import sys
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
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
from .uv import sources

PYTHONS = [f"3.{minor}" for minor in range(8, 20)]


class Release(Struct, frozen=True):
    name: str
    version: str
    day: date | None
    pythons: tuple[str, ...]
    """Those for which it can be installed on this machine."""
    yanked: bool

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"

    @property
    def is_regular(self) -> bool:
        return not (
            self.yanked or Version(self.version).is_prerelease or is_malicious(self.name, self.version)
        )


def between(name: str, first: str | None, last: str | None) -> list[Release]:
    """The regular releases from one to the other, oldest first."""
    ends = [None if text is None else _end(name, text) for text in (first, last)]
    if ends[0] and ends[1] and ends[0] > ends[1]:
        ends.reverse()
    low, high = ends
    regular = (each for each in _listed(name) if each.is_regular)
    return [each for each in regular if (low or Version("0")) <= (v := Version(each.version)) <= (high or v)]


def _end(name: str, text: str) -> Version:
    release = exactly(name, text)
    if not release.is_regular:
        raise UsageError(
            f"{name} {text} is {'yanked' if release.yanked else 'a pre-release'}: choose another end"
        )
    return Version(release.version)


def newest_matching(requirement: Requirement) -> Release:
    name, specifiers = canonicalize_name(requirement.name), list(requirement.specifier)
    if len(specifiers) == 1 and specifiers[0].operator in ("==", "===") and "*" not in specifiers[0].version:
        return exactly(name, specifiers[0].version)
    matching = [each for each in _listed(name) if each.is_regular and each.version in requirement.specifier]
    if not matching:
        raise UsageError(f"no release matches {requirement}")
    return matching[-1]


def exactly(name: str, text: str) -> Release:
    try:
        version = Version(Version(text).public)
    except InvalidVersion:
        raise UsageError(f"{text!r} is not a version") from None
    if is_malicious(name, text):
        raise UsageError(f"{name} {text} was a malicious upload, and is never installed")
    for listing in (_remembered, _listed):  # a known release needs no network
        if found := [each for each in listing(name) if Version(each.version) == version]:
            return found[0]
    regular = [each.version for each in _listed(name) if each.is_regular]
    above = bisect(regular, version, key=Version)
    near = regular[max(above - 1, 0) : above + 1]
    raise UsageError(f"{name} has no release {text}; the nearest: {', '.join(near) or 'none'}")


def has_dates(name: str) -> bool:
    """PyTorch's own indexes give no upload times."""
    with suppress(UsageError):
        return all(each.day for each in _remembered(name) or _listed(name))
    return True


def _key(name: str) -> object:
    return ["releases", name, sources().indexes, sources().find_links]


def _remembered(name: str) -> list[Release]:
    return msgspec.convert(cache.recall(_key(name)) or [], list[Release])


@functools.cache
def _listed(name: str) -> list[Release]:
    try:
        releases = _releases(name, list(_links(name)))
    except HarnessError as error:
        if not (releases := _remembered(name)):
            raise
        print(f"{error}; going by the releases that it listed earlier", file=sys.stderr)
        return releases
    if not releases:
        raise UsageError(f"the index has no package named {name!r}")
    cache.remember(_key(name), msgspec.to_builtins(releases))
    return releases


def _links(name: str) -> Iterator[Any]:
    from unearth import Link, PackageFinder, collector

    if os.environ.get("UV_OFFLINE", "").lower() in ("1", "true"):
        raise HarnessError("the index cannot be reached, as UV_OFFLINE is set")
    session = PackageFinder(index_urls=sources().indexes).session
    pages = [f"{index.rstrip('/')}/{name}/" for index in sources().indexes]
    for location in (*pages, *sources().find_links):
        link = Link(location if "://" in location else Path(location).absolute().as_uri())
        if link.is_file:
            if (link.file_path / "index.html").exists() or location not in pages:
                yield from collector.collect_links_from_location(session, link, expand=location not in pages)
            continue
        try:
            page = collector.fetch_page(session, link)
        except Exception as error:  # unearth lets through the errors of whichever HTTP client it uses
            if "(404)" in str(error) or ("(403)" in str(error) and "pytorch.org" in location):
                continue
            raise HarnessError(f"the index at {link.redacted} cannot be reached: {error}") from None
        yield from (
            collector.parse_json_response if "json" in page.content_type else collector.parse_html_page
        )(page)
        if location in pages and not sources().from_pip:
            return  # uv takes a package from the first index that has it


def _releases(name: str, links: list[Any]) -> list[Release]:
    files = defaultdict(list)
    for link in links:
        with suppress(ValueError):
            wheel = parse_wheel_filename(link.filename) if link.is_wheel else None
            package, version = wheel[:2] if wheel else parse_sdist_filename(link.filename)
            if package == name:
                files[Version(version.public)].append((link, wheel[3] if wheel else None))
    return [_release(name, version, files[version]) for version in sorted(files)]


def _release(name: str, version: Version, files: list[Any]) -> Release:
    days = [link.upload_time.date() for link, _ in files if link.upload_time]
    # Build from source only what has no wheel at all.
    usable = [(link, tags) for link, tags in files if tags] or files
    pythons = (python for python in PYTHONS if any(_installs(link, tags, python) for link, tags in usable))
    yanked = all(link.yank_reason is not None for link, _ in files)
    return Release(name, str(version), min(days, default=None), tuple(pythons), yanked)


def _installs(link: Any, tags: Any, python: str) -> bool:
    with suppress(InvalidSpecifier):
        if f"{python}.99" not in SpecifierSet(link.requires_python or ""):
            return False
    return tags is None or any(
        (tag.platform == "any" or ("linux" in tag.platform and tag.platform.endswith(platform.machine())))
        and (tag.abi == "abi3" or tag.interpreter in ("py3", f"cp{python.replace('.', '')}"))
        for tag in tags
    )
