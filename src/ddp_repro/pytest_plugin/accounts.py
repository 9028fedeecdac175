"""Reads what the ranks of a marked test tell of its body, and gives their warnings and errors to pytest."""

import pickle
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from ..outcomes.model import Outcome

Account = dict[str, Any]


def read_accounts(folder: str) -> list[Account]:
    return [pickle.loads(file.read_bytes()) for file in sorted(Path(folder).glob("*.account"))]


def show_warnings(accounts: Sequence[Account]) -> None:
    """Each once. They have passed the filters already."""
    shown = [warning for account in accounts for warning in account["warnings"]]
    for index, (message, classes, file, line) in enumerate(shown):
        if shown.index(shown[index]) == index:
            category = _nearest_class(classes)
            warnings.showwarning(_instance(category, message), category, file, line)


def warn_of_returned_value(item: pytest.Item, accounts: Sequence[Account]) -> None:
    if kind := next((account["returned"] for account in accounts if account["returned"]), None):
        message = f"Test functions should return None, but {item.nodeid} returned {kind}."
        warnings.warn(
            getattr(pytest, "PytestReturnNotNoneWarning", pytest.PytestWarning)(message), stacklevel=1
        )


def errors_of(outcome: Outcome, accounts: Sequence[Account]) -> Iterator[BaseException]:
    """The exception of each rank that is at fault, as nearly as this process can rebuild it."""
    raised = [account["error"] for account in accounts if account["error"]]
    for error in (rank.error for rank in outcome.ranks if rank.error and not rank.echo):
        alike = [each for each in raised if each["classes"][0][1].rpartition(".")[2] == error.type]
        if not alike:
            yield pytest.fail.Exception(error.message)
        yield from (_rebuilt(each, error.message) for each in alike)


def _rebuilt(described: dict[str, Any], message: str) -> Any:
    kind = _nearest_class(described["classes"])
    # Unpickling would import a class that is not here yet.
    if kind.__qualname__ == described["classes"][0][1]:
        with suppress(Exception):
            return pickle.loads(described["pickled"])
    return _instance(kind, message)


def _instance(kind: Any, message: str) -> Any:
    """Without its __init__ where possible, since that may want other arguments."""
    for make in (partial(kind.__new__, kind), kind):
        with suppress(Exception):
            instance = make(message)
            str(instance)
            return instance
    return _instance(kind.__base__, message)


def _nearest_class(classes: Sequence[tuple[str, str]]) -> Any:
    for module, name in classes:
        # pytest's outcomes claim to be builtins.
        found: Any = sys.modules.get(
            "_pytest.outcomes" if (module, name) == ("builtins", "Failed") else module
        )
        for part in name.split("."):
            found = getattr(found, part, None)
        if isinstance(found, type) and issubclass(found, BaseException):
            return found
    return Exception
