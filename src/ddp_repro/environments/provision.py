"""From pins to an interpreter that imports them, changing as little else as it can."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from ..errors import Unavailable, UsageError
from ..outcomes.model import Change
from . import layers, releases
from .compatibility import BUILT_ON_TORCH, IN_STEP_WITH_LIGHTNING, LIGHTNING, PYTHON, unstated_needs
from .flavours import FLAVOURED, flavour_of, say_once_that_flavour_differs, wanted_flavour
from .interpreter import Interpreter, inspect_python
from .needs import Need, broken_dependents, is_met, unmet_needs
from .releases import Release
from .resolution import missing_for

_DAYS_AFTER_RELEASE = timedelta(days=7)


@dataclass(frozen=True)
class Provision:
    original: Interpreter
    """The user's."""
    base: Interpreter
    pins: tuple[Release, ...] = ()
    path: tuple[str, ...] = ()
    late_path: tuple[str, ...] = ()
    """Ahead of `path`: Lightning itself and its client, which a warm server imports last."""

    @cached_property
    def interpreter(self) -> Interpreter:
        return self.base.with_ahead(self.import_path)

    @cached_property
    def needs(self) -> list[Need]:
        """What the pinned packages ask for and do not get."""
        interpreter = self.interpreter
        installed = interpreter.distributions
        own = [installed[pin.name] for pin in self.pins if pin.name in installed]
        return [need for package in own for need in unmet_needs(package, interpreter)]

    def changes_from(self, other: Interpreter) -> tuple[Change, ...]:
        """Everything that differs besides the pins' versions: replaced packages first, then added ones."""
        before, now = other.versions, self.interpreter.versions
        before[PYTHON], now[PYTHON] = other.minor_version, self.base.minor_version
        pinned = {pin.name for pin in self.pins}
        pinned -= {
            n for n in FLAVOURED if n in before and flavour_of(before[n]) != flavour_of(now.get(n, ""))
        }
        names = [name for name in now if name not in pinned and now[name] != before.get(name)]
        names.sort(key=lambda n: (n != PYTHON, n not in ("torch", *BUILT_ON_TORCH), n not in before, n))
        return tuple(Change(name, before.get(name), now[name]) for name in names)

    def meeting(
        self,
        requirements: Sequence[str],
        dated: bool = True,
        undated: Collection[str] = (),
        shared: bool = False,
    ) -> "Provision":
        """This, and a layer with what the requirements lack. If `shared`, nearby releases get it too."""
        own = {pin.name: Requirement(pin.pin) for pin in self.pins}
        as_of = day_for(self.pins) if dated else None
        missing = (
            missing_for(self.interpreter, requirements, as_of, [*own, *undated], shared)
            if requirements
            else []
        )
        for name, version in (pin.split("==") for pin in missing):
            if name in own and not is_met(own[name], version):
                raise Unavailable(f"the pins cannot all hold: another of them needs {name}=={version}")
        late = [pin for pin in missing if shared and pin.startswith(f"{IN_STEP_WITH_LIGHTNING}==")]
        provision = self
        if late:
            provision = replace(provision, late_path=(*self.late_path, layers.layer(self.base, late)))
        if early := [pin for pin in missing if pin not in late]:
            provision = replace(provision, path=(layers.layer(self.base, early), *self.path))
        _tell_lost_flavours(provision)
        return provision

    @property
    def import_path(self) -> tuple[str, ...]:
        return (*self.late_path, *self.path)

    @property
    def watched_modules(self) -> dict[str, str]:
        """The module of each package whose imported version matters."""
        installed = self.interpreter.distributions
        watched = {*(pin.name for pin in self.pins), *(need.name for need in self.needs if need.installed)}
        return {name: installed[name].modules[0] for name in watched & installed.keys()}


def day_for(pins: Iterable[Release]) -> date | None:
    """What these releases were made to work with had been published by this day."""
    days = [pin.day for pin in pins if pin.day]
    return max(days) + _DAYS_AFTER_RELEASE if days else None


def _tell_lost_flavours(provision: Provision) -> None:
    users, now = inspect_python(provision.base.users_python).versions, provision.interpreter.versions
    chosen = {pin.name for pin in provision.pins if pin.flavour}
    for name in FLAVOURED:
        replaced = name in users and name in now and name not in chosen and now[name] != users[name]
        if replaced and flavour_of(now[name]) != wanted_flavour(name, users, now.get("torch")):
            say_once_that_flavour_differs(name, users[name], now[name])


def find_pins(texts: Sequence[str], python: str) -> list[Release]:
    if isinstance(texts, str):
        raise UsageError(f"pins must be a list, not the string {texts!r}")
    pins: dict[str, Release] = {}
    for text in texts:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            requirement = None
        if requirement is None or requirement.url or requirement.extras or requirement.marker:
            raise UsageError(f"bad pin {text!r}: write a name and a version, such as lightning==2.2.5")
        release = releases.newest_matching(requirement, python)
        if pins.setdefault(release.name, release) != release:
            raise UsageError(f"{release.name} is pinned twice")
    return list(pins.values())


def provide(
    pins: Sequence[Release],
    original: Interpreter,
    imported: Callable[[], Collection[str]],
    also: Sequence[str] = (),
) -> Provision:
    """`imported` names the distributions that the job uses, and `also` is what it needs besides."""
    pins = (*pins, *_twin(pins, original))
    python = _python_for(pins, original)
    provision = Provision(
        original, original if python == original.minor_version else layers.bare_python(python, original), pins
    )
    wanted = [
        text for text in also if not is_met(need := Requirement(text), provision.base.versions.get(need.name))
    ]
    undated: set[str] = set()
    provision = _with_unstated_needs(provision, {pin.name: pin.version for pin in pins})
    if provision.base is not original:
        # The user's other dependencies stay as near to their versions as the new Python allows.
        pinned = {pin.name for pin in pins}
        trains_with = {"torch"} & original.versions.keys() if pinned & {*LIGHTNING} else set()
        # torch does not ask for NumPy, but its collectives of objects use it.
        with_torch = {"numpy"} & original.versions.keys() if "torch" in pinned else set()
        used = {*imported(), *trains_with, *with_torch} - pinned
        tied = used & ({"numpy", *BUILT_ON_TORCH} if "torch" in pinned else {*LIGHTNING})
        kept = [f"{name}<={Version(original.versions[name]).public}" for name in sorted(used - tied)]
        provision = replace(provision, path=(*provision.path, *map(str, original.source_folders())))
        wanted += sorted(tied)
        if "torch" in pinned:
            wanted, undated = [*wanted, *kept], used - tied
        else:  # a layer of their own, which many releases then share
            provision = provision.meeting(kept, dated=False)
    swapped = [pin for pin in pins if not is_met(Requirement(pin.pin), provision.base.versions.get(pin.name))]
    if late := [pin.pin for pin in swapped if pin.name in LIGHTNING]:
        provision = replace(provision, late_path=(layers.layer(provision.base, late),))
    lacking = any(not (need.optional or need.too_new) for need in provision.needs)
    if wanted or lacking or len(late) < len(swapped):
        # Releases of Lightning that share their companions also share a warm server's imports.
        shared = not wanted and len(late) == len(swapped)
        provision = provision.meeting([*(pin.pin for pin in pins), *wanted], undated=undated, shared=shared)
    return _with_dependents(provision)


def _twin(pins: Sequence[Release], original: Interpreter) -> list[Release]:
    """`lightning` takes any `pytorch-lightning`, and a job may import both."""
    versions = {pin.name: pin.version for pin in pins}
    if "lightning" in versions and "pytorch-lightning" in original.versions.keys() - versions.keys():
        with suppress(UsageError):
            return [releases.exactly("pytorch-lightning", versions["lightning"], original.users_python)]
    return []


def _python_for(pins: Sequence[Release], original: Interpreter) -> str:
    limits = [
        need.specifier for need in unstated_needs({p.name: p.version for p in pins}) if need.name == PYTHON
    ]
    able = [
        python
        for python in releases.PYTHONS
        if all(python in pin.pythons for pin in pins) and all(python in limit for limit in limits)
    ]
    if not able:
        raise Unavailable(
            f"{' with '.join(pin.pin for pin in pins)} has no build for Python 3.8 or later here"
        )
    if original.minor_version in able:
        return original.minor_version
    day = day_for(pins) or date.max

    def distance(python: str) -> tuple[bool, int]:
        """A Python comes each October. The companions of a day get builds for it only months later."""
        minor = int(python[2:])
        return date(2012 + minor, 1, 1) > day, abs(minor - original.version[1])

    return min(able, key=distance)


def _with_unstated_needs(provision: Provision, versions: dict[str, str]) -> Provision:
    # A layer each, and not dated: many releases then share them, and with them a warm server.
    for need in unstated_needs(versions):
        free = need.name not in (PYTHON, *(pin.name for pin in provision.pins))
        if free and not is_met(need, provision.interpreter.versions.get(need.name)):
            provision = provision.meeting([str(need)], dated=False)
    return provision


def _with_dependents(provision: Provision) -> Provision:
    """Another torch takes along the libraries that are built on it."""
    pinned = [pin.name for pin in provision.pins]
    changed = [change.name for change in provision.changes_from(provision.original)]
    causes = [name for name in (*pinned, *changed) if name in pinned or name == "torch"]
    if dependents := sorted(broken_dependents(provision.interpreter, BUILT_ON_TORCH, causes)):
        held = [f"{name}=={provision.interpreter.versions[name]}" for name in causes]
        provision = provision.meeting([*held, *dependents])
    moved = {change.name: change.now for change in provision.changes_from(provision.original)}
    return _with_unstated_needs(provision, moved)
