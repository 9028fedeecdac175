"""Runs the body of a marked test in the surroundings that it has in pytest's process."""

from __future__ import annotations

import inspect
import logging
import os
import pickle
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Callable, Iterator

from ..observing.events import write_whole
from . import modules, places, settings, warned

_SKIPS = {
    ("builtins", "Skipped"): "skip",
    ("_pytest.outcomes", "Skipped"): "skip",
    ("unittest.case", "SkipTest"): "skip",
    ("_pytest.outcomes", "XFailed"): "xfail",
}


class CannotRunOnRanks(Exception):
    """The test's body never ran, so this is no failure of the test's own."""


@contextmanager
def preparing(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise CannotRunOnRanks(f"a rank could not {what}: {type(error).__name__}: {error}") from error


def run(body: Callable[[], object], surroundings: dict[str, Any], may_wait: bool) -> None:
    """Leaves an account in the folder that `surroundings` names, however the body ends.

    With `may_wait`, a rank that skips returns and waits, so that a slower one still has time to fail.
    """
    account: dict[str, Any] = {"warnings": [], "changed": [], "returned": None, "error": None, "skip": None}
    path = os.path.join(surroundings["accounts"], f"{os.getpid()}.account")
    try:
        with ExitStack() as undo:
            _carry_over(surroundings, undo)
            for monkeypatch in surroundings["monkeypatches"]:
                undo.callback(monkeypatch.undo)
            before = _fingerprints(surroundings)
            with warned.as_in_pytest(surroundings["filters"], account["warnings"]):
                result = body()
            after = _fingerprints(surroundings)
        account["changed"] = [label for label in before if before[label] != after[label]]
        account["returned"] = None if result is None else repr(type(result))
        if inspect.isawaitable(result) or inspect.isasyncgen(result) or inspect.isgenerator(result):
            raise CannotRunOnRanks(f"the test returned a {type(result).__name__}, which nothing would run")
    except BaseException as error:
        account["error"] = _describe(error)
        ways = [_SKIPS[name] for name in account["error"]["classes"] if name in _SKIPS]
        if not (ways and may_wait):
            raise
        account["skip"] = ways[0], str(error)
    finally:
        write_whole(path, pickle.dumps(account, 4))


def _carry_over(surroundings: dict[str, Any], undo: ExitStack) -> None:
    for name, value in surroundings["variables"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    for name, level in surroundings["log_levels"].items():
        logging.getLogger(name).setLevel(level)
    with preparing("import what the fixtures changed"):
        # First, since an import must not see the settings, nor draw from a seeded generator.
        for (module, _), _ in surroundings["changes"]:
            modules.load(module)
        _fingerprints(surroundings)
    with preparing("take over the settings of pytest's process"):
        settings.write(settings.GENERATORS, surroundings["generators"])
        settings.write(settings.SETTINGS, surroundings["settings"])
    for place, value in surroundings["changes"]:
        with preparing(f"set {places.describe(place)}"):
            places.put(place, value, undo)


def _fingerprints(surroundings: dict[str, Any]) -> dict[tuple[str, str], object]:
    return {
        **{label: places.fingerprint(value) for label, value in surroundings["checked_values"].items()},
        **{label: places.fingerprint_at(place) for label, place in surroundings["checked_places"].items()},
    }


def _describe(error: BaseException) -> dict[str, Any]:
    described = {"classes": [warned.name_of(base) for base in type(error).__mro__], "pickled": None}
    with suppress(Exception):
        return {**described, "pickled": pickle.dumps(error, 4)}
    return described
