"""Compares what packages ask for with what an interpreter has."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from .interpreter import Distribution, Interpreter

_FOR_DEVELOPERS = re.compile("test|dev|doc|example|lint|typing")


class Need(NamedTuple):
    """A requirement that is not met."""

    of: str
    name: str
    specifier: str
    installed: str | None
    too_new: bool
    """Upper bounds are mostly caution, so they are first tried as they are."""
    optional: bool
    stated: bool = True
    """False for one that only trial imports showed."""

    @property
    def requirement(self) -> str:
        return f"{self.name}{self.specifier}"

    def __str__(self) -> str:
        if not self.stated:
            return f"{self.of} imports with {self.requirement}, and not with {self.installed}"
        return f"{self.of} needs {self.requirement}" + (f", not {self.installed}" if self.installed else "")


def unmet_needs(package: Distribution, interpreter: Interpreter) -> list[Need]:
    """Those of its extras count only for packages that are installed."""
    of, versions = f"{package.name} {package.version}", interpreter.versions
    extras = [extra for extra in package.extras if not _FOR_DEVELOPERS.search(extra)]
    needs: dict[str, Need] = {}
    for requirement in package.requirements:
        name = canonicalize_name(requirement.name)
        installed = versions.get(name)
        if is_met(requirement, installed):
            continue
        optional = not interpreter.applies(requirement)
        if optional and name == "torch":  # only the version that its own tests use, at gigabytes each
            continue
        if optional and not (name in versions and any(interpreter.applies(requirement, e) for e in extras)):
            continue
        too_new = _too_new(requirement, installed) if installed else False
        if name not in needs or not optional:
            needs[name] = Need(of, name, str(requirement.specifier), installed, too_new, optional)
    return list(needs.values())


def is_met(requirement: Requirement, installed: str | None) -> bool:
    return installed is not None and requirement.specifier.contains(installed, prereleases=True)


def _too_new(requirement: Requirement, installed: str) -> bool:
    broken = [bound for bound in requirement.specifier if not bound.contains(installed, prereleases=True)]
    return bool(broken) and all(
        bound.operator in ("<", "<=", "==")
        and Version(installed) >= Version(bound.version.removesuffix(".*"))
        for bound in broken
    )


def broken_dependents(
    interpreter: Interpreter, candidates: Iterable[str], changed: Iterable[str]
) -> Iterator[str]:
    installed, names = interpreter.distributions, set(changed)
    for candidate in set(candidates) & installed.keys() - names:
        if any(
            need.name in names and not need.optional
            for need in unmet_needs(installed[candidate], interpreter)
        ):
            yield candidate
