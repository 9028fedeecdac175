"""Version ranges over several packages."""

from collections.abc import Mapping

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ..environments.compatibility import LIGHTNING
from .record import Ranges


def with_lightning(versions: Mapping[str, str]) -> dict[str, str]:
    """Lightning's distributions share their versions and bugs, and records name only `lightning`."""
    known = [versions[name] for name in LIGHTNING if name in versions]
    return {**versions, "lightning": known[0]} if known else dict(versions)


def describe(ranges: Ranges) -> str:
    return " with ".join(
        package + (wanted or ", every measured release") for package, wanted in ranges.items()
    )


def known(ranges: Ranges, versions: Mapping[str, str]) -> Ranges:
    """Those on which these versions have a say."""
    return {package: wanted for package, wanted in ranges.items() if package in versions}


def within(versions: Mapping[str, str], ranges: Ranges) -> bool:
    return not outside(versions, ranges)


def outside(versions: Mapping[str, str], ranges: Ranges) -> list[str]:
    """The requirements that these versions do not meet."""
    return [
        f"{package}{wanted}"
        for package, wanted in ranges.items()
        if package not in versions or _release(versions[package]) not in SpecifierSet(wanted)
    ]


def precede(versions: Mapping[str, str], ranges: Ranges) -> bool:
    """Whether some package is older than its range."""
    return any(
        bound.operator in (">", ">=", "==", "~=")
        and _release(versions[package]) not in bound
        and _release(versions[package]) <= Version(bound.version.removesuffix(".*"))
        for package, wanted in ranges.items()
        for bound in SpecifierSet(wanted)
    )


def _release(version: str) -> Version:
    """A nightly or a vendor's build, such as 2.1.0a0+b5021ba, counts as the release that it leads to."""
    parsed = Version(version)
    return Version(parsed.base_version if parsed.is_prerelease else parsed.public)
