"""Works out which pins to add to an interpreter so that some requirements hold."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..errors import Unavailable
from ..scratch import scratch_folder
from . import cache, releases, uv
from .compatibility import IN_STEP_WITH_LIGHTNING
from .flavours import FLAVOURED, nearest_build, wanted_flavour
from .interpreter import Interpreter, inspect_python
from .layers import BESIDE_TORCH
from .uv_settings import sources_of

_WITHOUT_DATE = re.compile(r"([\w.-]+)(?:[=<>!~]=?\S+|`)? (?:(?:has|have) no publish time|was filtered by)")


def missing_for(
    base: Interpreter,
    requirements: Sequence[str],
    as_of: date | None,
    undated: Collection[str] = (),
    shared: bool = False,
) -> list[str]:
    """What is installed stays wherever it can. The rest is of the day `as_of`, but for the `undated`.

    If `shared`, an earlier, round day is preferred, so that neighbouring releases get the same pins.
    """
    users = inspect_python(base.users_python).versions
    asked = [Requirement(text) for text in requirements]
    question = [base.minor_version, base.versions, sorted(requirements), str(as_of), sorted(undated), shared]
    key = [
        "resolution",
        *question,
        [users.get(name) for name in FLAVOURED],
        sources_of(base.users_python).key,
    ]
    if (known := cache.recall(key)) is not None:
        return list(known)
    # A requirement that names its newest version needs no date.
    capped = {each.name for each in asked if any(bound.operator in ("==", "<=") for bound in each.specifier)}
    undated, builds = {*undated, *capped}, list[str]()
    found = None
    for day in _round_days_before(as_of) if shared and as_of else ():
        with suppress(Unavailable):
            own_day = f"--exclude-newer-package={IN_STEP_WITH_LIGHTNING}={as_of}T00:00:00Z"
            found = _resolve(base, [*requirements, own_day], day, undated)
            break
    if found is None or found.keys() & FLAVOURED:
        found = _resolve(base, requirements, as_of, undated)
    for name in FLAVOURED:
        if name in found and not any(each.name == name and "+" in str(each.specifier) for each in asked):
            torch = found.get("torch", base.versions.get("torch"))
            build = nearest_build(name, found[name], wanted_flavour(name, users, torch), base)
            if build != found[name]:
                with suppress(Unavailable):  # each flavour has requirements of its own
                    held = [*builds, f"{name}==={build}"]
                    found = _resolve(base, [*requirements, *held], as_of, {*undated, *FLAVOURED})
                    builds = held
    names = sorted(found, key=lambda name: (name != "torch", all(name != each.name for each in asked)))
    pins = [f"{name}=={found[name]}" for name in names]
    cache.remember(key, pins)
    return pins


def _round_days_before(day: date) -> list[date]:
    """The first of its half-year, of its quarter and of its month."""
    return sorted({date(day.year, day.month - (day.month - 1) % months, 1) for months in (6, 3, 1)})


def _resolve(
    base: Interpreter, requirements: Sequence[str], as_of: date | None, undated: set[str]
) -> dict[str, str]:
    bound = [f"--exclude-newer-package={name}=false" for name in sorted(undated)]
    arguments = [f"--exclude-newer={as_of}T00:00:00Z", *bound, *requirements] if as_of else requirements
    try:
        found = _plan(base, base.distributions, arguments)
        if "torch" in found:
            found = _plan(base, [n for n in base.distributions if not n.startswith(BESIDE_TORCH)], arguments)
    except Unavailable as error:
        # PyTorch's indexes and many private ones give no upload times, and uv then takes a file for too new.
        named = set(map(canonicalize_name, _WITHOUT_DATE.findall(str(error)))) - undated
        if dateless := {name for name in named if not releases.has_dates(name, base.users_python)}:
            return _resolve(base, requirements, as_of, undated | dateless)
        raise
    return found


def _plan(base: Interpreter, kept: Collection[str], arguments: Sequence[str]) -> dict[str, str]:
    installed = base.distributions
    # uv is shown a copy of the metadata, so it cannot so much as lock the user's environment.
    with scratch_folder() as copy:
        for name in kept:
            info = Path(copy, f"{name.replace('-', '_')}-{installed[name].version}.dist-info")
            info.mkdir()
            (info / "METADATA").write_text(installed[name].repaired_metadata)
        sources = sources_of(base.users_python)
        plan = uv.pip_install(base.python, sources, "--dry-run", f"--target={copy}", *arguments)
    return dict(re.findall(r"^ \+ (\S+)==(\S+)", plan, re.MULTILINE))
