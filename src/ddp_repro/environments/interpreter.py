"""What an interpreter can import, read from metadata alone."""

import functools
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..errors import UsageError

_DESCRIBE = "import json, sys; print(json.dumps([sys.version_info[:3], sys.path[1:]]))"
_WILDCARD_BOUND = re.compile(r"([<>]=?\s*[\d.]+?)\.\*")


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    files: importlib.metadata.Distribution

    @functools.cached_property
    def requirements(self) -> list[Requirement]:
        """Old releases wrote `>=1.9.*`, and asked for packages that they bundle."""
        found = []
        for text in self.files.requires or ():
            with suppress(InvalidRequirement):
                requirement = Requirement(_WILDCARD_BOUND.sub(r"\1", text))
                if requirement.name.replace("-", "_") not in self.modules[1:]:
                    found.append(requirement)
        return found

    @functools.cached_property
    def extras(self) -> list[str]:
        return self.files.metadata.get_all("Provides-Extra") or []

    @functools.cached_property
    def repaired_metadata(self) -> str:
        lines = ["Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"]
        lines += (f"Provides-Extra: {extra}" for extra in self.extras)
        return "\n".join([*lines, *(f"Requires-Dist: {each}" for each in self.requirements), ""])

    @functools.cached_property
    def modules(self) -> list[str]:
        """Its top-level packages and modules, the one that it is named for first."""
        paths = [line.partition(",")[0] for line in (self.files.read_text("RECORD") or "").splitlines()]
        tops = {path.partition("/")[0].removesuffix(".py") for path in paths if path.endswith(".py")}
        own = self.name.replace("-", "_")
        return sorted(
            filter(str.isidentifier, tops), key=lambda top: (top.lower() != own, top.startswith("_"), top)
        ) or [own]

    @functools.cached_property
    def editable_folder(self) -> Path | None:
        origin = json.loads(self.files.read_text("direct_url.json") or "{}")
        return (
            Path(unquote(urlparse(origin["url"]).path))
            if origin.get("dir_info", {}).get("editable")
            else None
        )


@dataclass(frozen=True)
class Interpreter:
    python: str
    version: tuple[int, ...]
    path: tuple[str, ...]
    stands_in_for: str | None = None
    """The user's interpreter, where a release needs another Python."""

    @property
    def users_python(self) -> str:
        """The one whose pip settings and whose flavour of torch count."""
        return self.stands_in_for or self.python

    def with_ahead(self, folders: Sequence[str]) -> "Interpreter":
        return replace(self, path=(*folders, *self.path))

    @property
    def distributions(self) -> dict[str, Distribution]:
        return {each.name: each for folder in reversed(self.path) for each in distributions_in(folder)}

    @property
    def versions(self) -> dict[str, str]:
        return {name: each.version for name, each in self.distributions.items()}

    @property
    def minor_version(self) -> str:
        return f"{self.version[0]}.{self.version[1]}"

    def applies(self, requirement: Requirement, extra: str = "") -> bool:
        full = ".".join(map(str, self.version))
        markers = {"python_version": self.minor_version, "python_full_version": full, "extra": extra}
        return requirement.marker is None or requirement.marker.evaluate(markers)

    def source_folders(self) -> list[Path]:
        """Where the code of editable installs lies."""
        projects = [each.editable_folder for each in self.distributions.values() if each.editable_folder]
        folders = []
        for project in projects:
            listed = [Path(entry) for entry in self.path if Path(entry).is_relative_to(project)]
            own = [folder for folder in listed if not folder.name.endswith("-packages") and folder.is_dir()]
            # setuptools may use an import hook, which leaves no trace on the path.
            folders += own or [project / "src" if (project / "src").is_dir() else project]
        return folders


def find_python(python: str | os.PathLike[str] | None) -> str:
    found = shutil.which(python) if python else sys.executable
    if not found:
        raise UsageError(f"no Python interpreter at {python}")
    found = os.path.abspath(found)  # not resolved: a virtual environment is known by its link
    return found if found == sys.executable else inspect_python(found).python


def inspect_python(python: str) -> Interpreter:
    return _inspect(python, os.environ.get("PYTHONPATH", ""))


@functools.cache
def _inspect(python: str, python_path: str) -> Interpreter:
    """`python_path` only keys the cache: the child inherits it."""
    with suppress(OSError, ValueError, IndexError):
        described = subprocess.run([python, "-B", "-c", _DESCRIBE], capture_output=True, text=True, input="")
        version, path = json.loads(described.stdout.splitlines()[-1])
        if version >= [3, 8]:
            return Interpreter(python, tuple(version), tuple(path))
    raise UsageError(f"{python} does not work as Python 3.8 or later")


@functools.cache
def distributions_in(folder: str) -> list[Distribution]:
    found = ((each, each.metadata) for each in importlib.metadata.distributions(path=[folder]))
    return [
        Distribution(canonicalize_name(metadata["Name"]), metadata["Version"], each)
        for each, metadata in found
        if metadata and "Name" in metadata and "Version" in metadata
    ]
