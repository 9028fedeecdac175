"""Gathers what a marked test's ranks must take over from pytest's process, and refuses what they cannot."""

import os
import sys
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pytest

from ..errors import UsageError
from ..inrank.ddp_inrank.calling import places, settings
from ..inrank.ddp_inrank.calling.warned import name_of
from ..launching.calls import MarkedTest, pickles
from ..launching.variables import without_launcher_variables
from . import conftests
from .fixtures.effects import Effects, FixtureWatch, is_pytests_own, log_levels
from .fixtures.project import namespace
from .fixtures.state import ABSENT, is_same
from .fixtures.teardown import checked_by

_BOUND_TO_PYTEST = {
    **dict.fromkeys(
        ("capsys", "capsysbinary", "capfd", "capfdbinary", "capteesys"),
        "use contextlib.redirect_stdout in the test, or ddp.run and each rank's output",
    ),
    **dict.fromkeys(
        (
            "record_property",
            "record_xml_attribute",
            "record_testsuite_property",
            "request",
            "pytestconfig",
            "cache",
        ),
        "use it in a fixture, and return what the test needs",
    ),
    "caplog": "add a logging handler in the test",
    "recwarn": "use pytest.warns in the test",
    "subtests": "use parametrize",
}
_RECORDERS = (pytest.CaptureFixture, pytest.LogCaptureFixture)


def gather(
    item: pytest.Function,
    watch: FixtureWatch,
    accounts: str,
    arguments: Mapping[str, object],
    not_carried: Collection[str],
    env: Collection[str],
) -> MarkedTest:
    """`env` names the variables that the marker itself sets."""
    _check_fixtures(item, watch, not_carried)
    in_force = [effects for effects in watch.in_force() if effects.name not in not_carried]
    _check_torch_modes()
    changed = {name for effects in in_force for name in effects.settings}
    variables = {name: os.environ.get(name) for effects in in_force for name in effects.variables}
    inherited = without_launcher_variables(dict.fromkeys(variables, ""))
    seeded = {name: settings.GENERATORS[name] for effects in in_force for name in effects.seeded}
    levels = log_levels()
    surroundings = {
        "accounts": accounts,
        "monkeypatches": [value for value in arguments.values() if isinstance(value, pytest.MonkeyPatch)],
        "filters": [(*each[:2], name_of(each[2]), *each[3:]) for each in _filters()],
        "settings": {
            name: value
            for name, value in settings.read(settings.SETTINGS).items()
            if name in changed or settings.SETTINGS[name].default not in (settings.VARIES, value)
        },
        "generators": settings.read(seeded),
        # Set once the ranks have met, since these would otherwise steer the meeting.
        "variables": {name: value for name, value in variables.items() if name not in {*inherited, *env}},
        "log_levels": {
            name: levels.get(name, 0) for name in {""}.union(*(effects.loggers for effects in in_force))
        },
        "changes": [
            *((change.whole_place, [change.current()]) for change in conftests.set_by_hooks(item.config)),
            *(change for effects in in_force for change in _changes(effects)),
        ],
        **_checked(in_force),
    }
    return MarkedTest(item.obj, surroundings, conftests.to_run(item), conftests.files(item.config))


def arguments_of(item: pytest.Function) -> dict[str, object]:
    values = {name: item.funcargs[name] for name in item._fixtureinfo.argnames}
    for name, value in values.items():
        if isinstance(value, pytest.MonkeyPatch):
            if (value._setattr or value._setitem) and "undo" in item.function.__code__.co_names:
                raise UsageError(f"{name}.undo() on a rank cannot undo a fixture's patch: patch in the test")
            values[name] = pytest.MonkeyPatch()  # the fixtures' patches are carried by themselves
    return values


def cure(name: str) -> str:
    return f"do that in the test, or add not_carried=[{name!r}] if the ranks can do without"


def _filters() -> Iterator[Any]:
    for action, message, category, module, line in warnings.filters:
        for each in category if isinstance(category, tuple) else [category]:
            yield action, message, each, module, line


def _check_fixtures(item: pytest.Function, watch: FixtureWatch, not_carried: Collection[str]) -> None:
    active = item._request._fixture_defs
    for name in item._fixtureinfo.argnames:
        if name in _BOUND_TO_PYTEST and (name not in active or is_pytests_own(active[name])):
            raise UsageError(f"fixture {name} works only in pytest's process: {_BOUND_TO_PYTEST[name]}")
    for name, fixture in active.items():
        if hasattr(fixture, "func") and name not in not_carried and (reason := watch.why_unseen(fixture)):
            raise UsageError(f"what fixture {name} does is unknown, as {reason}: {cure(name)}")


def _check_torch_modes() -> None:
    overrides = namespace(sys.modules.get("torch.overrides"))
    dispatch = namespace(sys.modules.get("torch.utils._python_dispatch"))
    for stack in (
        overrides.get("_get_current_function_mode_stack"),
        dispatch.get("_get_current_dispatch_mode_stack"),
    ):
        for mode in stack() if stack else ():
            if (name := type(mode).__name__) != "DeviceContext":
                raise UsageError(
                    f"torch's mode {name} is active only in pytest's process: enter it in the test"
                )


def _changes(effects: Effects) -> Iterator[tuple[places.Place, list[object]]]:
    for change in effects.changes.values():
        value = change.current()
        if not change.is_certain and is_same(value, change.old):
            continue
        place = change.whole_place
        if value is ABSENT:
            if change.kind != places.CONTENTS:
                yield place, []
            continue
        sent = _Rewrapped(value) if isinstance(value, staticmethod | classmethod) else value
        if not pickles((change.key, sent)):
            raise UsageError(
                f"{effects.label} set {places.describe(place)} to a {type(value).__name__} "
                f"that does not pickle, so the ranks would not see it: {cure(effects.name)}"
            )
        yield place, [sent]


class _Rewrapped:
    """Pickles a staticmethod or a classmethod, which do not by themselves."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self._method), (self._method.__func__,)


def _checked(in_force: Sequence[Effects]) -> dict[str, dict[tuple[str, str], object]]:
    values: dict[tuple[str, str], object] = {}
    found: dict[tuple[str, str], object] = {}
    for effects in in_force:
        for text, value, place in checked_by(effects.teardown()):
            if isinstance(value, _RECORDERS):
                raise UsageError(
                    f"the teardown of {effects.label} checks {text}, which records only pytest's process: "
                    f"{cure(effects.name)}"
                )
            if place:
                found[effects.name, text] = place
            elif pickles(value):  # otherwise no rank has a copy
                values[effects.name, text] = value
    return {"checked_values": values, "checked_places": found}
