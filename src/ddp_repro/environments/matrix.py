"""Reads matrix.yaml. tox reads it through this module too, so it imports little."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from packaging.requirements import Requirement
from packaging.version import Version

from ..errors import UsageError, suggestion
from .malicious import is_malicious

LATEST = "latest"


class Environment(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    python: Annotated[str, Meta(pattern=r"^3\.\d+$")]
    packages: Annotated[dict[str, str], Meta(min_length=1)]
    """What ranks must import: an exact version each, or `latest`."""
    as_of: date | None = None
    also: tuple[str, ...] = ()
    without_dependencies: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, version in self.pins.items():
            if is_malicious(name, str(Version(version))):
                raise ValueError(f"{name} {version} was a malicious upload")
        for requirement in (*self.packages, *self.also):
            Requirement(requirement)
        if unknown := set(self.without_dependencies) - self.packages.keys():
            raise ValueError(f"`without-dependencies` names {min(unknown)}, which is not in `packages`")
        if self.as_of is None and not self.floats:
            raise ValueError("pinned packages need an `as-of` date")

    @property
    def pins(self) -> dict[str, str]:
        return {name: version for name, version in self.packages.items() if version != LATEST}

    @property
    def floats(self) -> bool:
        return LATEST in self.packages.values()

    def mismatches(self, versions: Mapping[str, str]) -> list[str]:
        return [
            f"{name} {versions[name]} instead of {pin}"
            for name, pin in self.pins.items()
            if name in versions and Version(Version(versions[name]).public) != Version(Version(pin).public)
        ]


class Matrix(Struct, frozen=True, forbid_unknown_fields=True):
    default: str
    environments: dict[str, Environment]

    @property
    def pinned(self) -> list[str]:
        return [name for name, environment in self.environments.items() if not environment.floats]

    def named(self, name: str) -> Environment:
        if name not in self.environments:
            raise UsageError(f"the matrix has no environment {name!r}: {suggestion(name, self.environments)}")
        return self.environments[name]


class _Outline(Struct, forbid_unknown_fields=True):
    default: str
    environments: Annotated[dict[str, object], Meta(min_length=1)]


def read_matrix(path: Path) -> Matrix:
    where = ""
    try:
        outline = msgspec.yaml.decode(path.read_bytes(), type=_Outline)
        environments = {}
        for name, fields in outline.environments.items():  # one by one, so that an error can name it
            where = f" in {name}"
            environments[name] = msgspec.convert(fields, Environment)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise UsageError(f"{path}: malformed matrix{where}: {' '.join(str(error).split())}") from None
    matrix = Matrix(outline.default, environments)
    matrix.named(matrix.default)
    return matrix
