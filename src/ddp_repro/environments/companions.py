"""Finds, by trial imports, the older companions without which a release does not import.

A companion is any installed package besides the pins. A release cannot declare an upper bound on
what broke it later.
"""

import functools
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..errors import UsageError
from ..inrank.ddp_inrank.starting.before_exec import die_with_parent
from ..scratch import scratch_folder
from . import cache, releases
from .compatibility import PYTHON, unstated_needs
from .interpreter import Distribution
from .needs import Need
from .provision import Provision, day_for
from .uv_settings import sources_of

_MOST_ROUNDS = 8
_LONGEST_IMPORT = 120


@functools.cache
def needs_to_import(
    provision: Provision, importing: tuple[str, ...], stated: tuple[Need, ...]
) -> tuple[Need, ...]:
    """What a pinned package needs beyond the `stated` needs. A trial import failed without each of them.

    `importing` are the files that a job was importing when it failed, the outermost first.
    """
    package, module = next(_pinned_modules(provision, importing), (None, ""))
    if package is None:
        return ()
    base = provision.base
    asked = [module, base.python, provision.interpreter.versions, provision.import_path, stated]
    key = ["companions", *asked, sources_of(base.users_python).key]
    if (known := cache.recall(key)) is not None:
        return msgspec.convert(known, tuple[Need, ...])
    needs = _Search(provision, package, module, stated).run()
    if needs:  # a search that found nothing may have met a passing fault
        cache.remember(key, needs)
    return needs


def _pinned_modules(provision: Provision, files: Sequence[str]) -> Iterator[tuple[Distribution, str]]:
    installed = provision.interpreter.distributions
    for file in map(Path, files):
        for package in (installed[pin.name] for pin in provision.pins if pin.name in installed):
            if file.is_relative_to(folder := str(package.files.locate_file(""))):
                parts = file.relative_to(folder).with_suffix("").parts
                if parts[0] in package.modules:
                    yield package, ".".join(parts).removesuffix(".__init__")


class _Search:
    def __init__(
        self, provision: Provision, package: Distribution, module: str, stated: Sequence[Need]
    ) -> None:
        self._provision, self._package, self._module, self._stated = provision, package, module, stated
        self._errors: dict[frozenset[Need], str | None] = {}

    def run(self) -> tuple[Need, ...]:
        needs: list[Need] = []
        for _ in range(_MOST_ROUNDS):
            if not (error := self._error_with(needs)):
                break
            implicated = ([need] for name in self._named_in(error) for need in self._older([name], needs))
            # A whole torch is not downloaded on a guess.
            required = [name for name in self._requirements() if name != "torch"]
            more = next((each for each in implicated if self._error_with([*needs, *each]) is not None), None)
            if not (more := more or self._older(required, needs)):
                return ()
            needs += more
        if self._error_with(needs) != "":
            return ()
        for need in list(needs):
            if self._error_with(fewer := [each for each in needs if each != need]) == "":
                needs = fewer
        return tuple(needs)

    def _error_with(self, needs: Sequence[Need]) -> str | None:
        """The import's traceback, which is empty if it works; None if it cannot be tried."""
        if (key := frozenset(needs)) not in self._errors:
            self._errors[key] = None
            with suppress(UsageError, subprocess.TimeoutExpired):
                provision = self._provision.meeting([need.requirement for need in (*self._stated, *needs)])
                if needs:
                    tried = ", ".join(need.requirement for need in needs)
                    print(f"{self._of} does not import: trying {tried}", file=sys.stderr)
                self._errors[key] = _import_error(provision, self._module)
        return self._errors[key]

    @property
    def _of(self) -> str:
        return f"{self._package.name} {self._package.version}"

    def _requirements(self) -> dict[str, SpecifierSet]:
        applying = filter(self._provision.interpreter.applies, self._package.requirements)
        return {canonicalize_name(each.name): each.specifier for each in applying}

    def _named_in(self, traceback: str) -> Iterator[str]:
        """The packages that its message names, and then those of its frames, from the innermost."""
        last = traceback.rpartition("Traceback (most recent call last):")[2]
        message = " ".join(line for line in last.splitlines() if not line.startswith(" "))
        tops = re.findall(r"['`](\w+)", message)
        tops += reversed(re.findall(r'File ".*-packages/(\w+)', last))
        installed = self._provision.interpreter.distributions.values()
        names = dict.fromkeys(each.name for top in tops for each in installed if top in each.modules)
        yield from sorted(names, key=lambda name: name == "torch")

    def _older(self, names: Sequence[str], known: Sequence[Need]) -> list[Need]:
        taken = {each.name for each in known} | {pin.name for pin in self._provision.pins}
        installed = self._provision.interpreter.distributions
        free = (installed[name] for name in names if name in installed and name not in taken)
        return [
            Need(
                self._of, each.name, f"<={version}", each.version, too_new=True, optional=False, stated=False
            )
            for each in free
            if not each.editable_folder and (version := self._version_of_the_day(each))
        ]

    def _version_of_the_day(self, companion: Distribution) -> str | None:
        """Where that has no build for this Python, or the index gives no dates, the oldest that will do."""
        base = self._provision.base
        day = day_for(pin for pin in self._provision.pins if pin.name == self._package.name)
        allowed = self._requirements().get(companion.name, SpecifierSet())
        try:
            listed = releases.between(companion.name, None, None, base.users_python)
        except UsageError:  # it came from elsewhere
            return None
        able = [
            release
            for release in listed
            if base.minor_version in release.pythons
            and release.version in allowed
            and all(
                base.minor_version in need.specifier
                for need in unstated_needs({release.name: release.version})
                if need.name == PYTHON
            )
        ]
        chosen = [each for each in able if day and each.day and each.day < day][-1:] or able[:1]
        return next(
            (each.version for each in chosen if Version(each.version) < Version(companion.version)), None
        )


def _import_error(provision: Provision, module: str) -> str:
    path = [*provision.import_path, *filter(None, [os.environ.get("PYTHONPATH")])]
    with scratch_folder() as empty:
        done = subprocess.run(
            [provision.base.python, "-B", "-c", f"import {module}"],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(path)},
            cwd=empty,
            input="",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_LONGEST_IMPORT,
            preexec_fn=die_with_parent,
        )
    return (done.stderr or f"exit code {done.returncode}") if done.returncode else ""
