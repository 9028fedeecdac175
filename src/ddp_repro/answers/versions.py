"""The versions that a question is about: those given, and the installed ones for the rest."""

import re
import sys
from collections.abc import Collection, Sequence
from importlib.metadata import distributions

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..catalogue.ranges import with_lightning
from ..catalogue.record import Bug
from ..environments.compatibility import LIGHTNING
from ..environments.malicious import is_malicious
from ..errors import UsageError, suggestion


def packages_of(bugs: Sequence[Bug]) -> set[str]:
    return {*LIGHTNING, *(package for bug in bugs for package in bug.packages)}


def pins_in(texts: Sequence[str]) -> list[str]:
    return re.findall(r"[^\s,]+", re.sub(r"\s*==\s*", "==", " ".join(texts)))


def only_known(texts: Sequence[str], bugs: Sequence[Bug]) -> list[str]:
    known = packages_of(bugs)
    return [pin for pin in pins_in(texts) if canonicalize_name(pin.partition("==")[0]) in known]


def given_versions(texts: Sequence[str], known: Collection[str]) -> dict[str, str]:
    versions: dict[str, str] = {}
    for pin in pins_in(texts):
        name, _, text = pin.partition("==")
        try:
            package, version = canonicalize_name(name), str(Version(text))
        except InvalidVersion:
            raise UsageError(f"bad version {pin!r}: write one release, such as lightning==2.2.5") from None
        if package not in known:
            raise UsageError(f"no known bug depends on {name}: {suggestion(package, known)}")
        if versions.setdefault(package, version) != version:
            raise UsageError(f"{package} is given twice")
    return with_lightning(versions)


def two_sides(
    first: Sequence[str], last: Sequence[str], bugs: Sequence[Bug], python: str | None, common: Sequence[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """`common` are on both sides, in place of what is installed."""
    known = packages_of(bugs)
    given = given_versions(first, known), given_versions(last, known)
    if not any(given):
        raise UsageError("name the versions to compare, as in --to lightning==2.3.0")
    for package, version in given[1].items():
        if is_malicious(package, version):
            raise UsageError(f"{package} {version} was a malicious upload: never install it")
    installed = _installed_versions(known, python) | given_versions(common, known)
    before, after = (
        {k: v for k, v in (installed | side).items() if k not in LIGHTNING[1:]} for side in given
    )
    for option, lacking in (("--from", after.keys() - before.keys()), ("--to", before.keys() - after.keys())):
        if lacking:
            raise UsageError(f"{min(lacking)} is not installed, so give its version with {option} too")
    return before, after


def _installed_versions(packages: Collection[str], python: str | None) -> dict[str, str]:
    path = sys.path
    if python:
        from ..environments.interpreter import find_python, inspect_python

        path = list(inspect_python(find_python(python)).path)
    found = {
        package: next(iter(distributions(name=package, path=path)), None) for package in sorted(packages)
    }
    return with_lightning({package: each.version for package, each in found.items() if each})
