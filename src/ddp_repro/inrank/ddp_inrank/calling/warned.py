"""Treats warnings and stray exceptions in a rank as pytest does around a test."""

from __future__ import annotations

import sys
import threading
import traceback
import warnings
from contextlib import contextmanager
from typing import Any, Iterator

_MOST_KEPT = 200


def name_of(category: type) -> tuple[str, str]:
    return category.__module__, category.__qualname__


class _ByName(type):
    """Stands for a category in a filter. Importing the real one could take seconds, or be impossible."""

    named: tuple[str, str]

    def __subclasscheck__(cls, other: type) -> bool:
        return cls.named in map(name_of, other.__mro__)


@contextmanager
def as_in_pytest(filters: list[Any], shown: list[Any]) -> Iterator[None]:
    """Adds to `shown` each warning that the filters let through."""
    strays: list[tuple[str, str, BaseException | None]] = []

    def show(message: object, category: type, filename: str, lineno: int, *rest: object) -> None:
        warning = (str(message), [name_of(base) for base in category.__mro__], filename, lineno)
        if len(shown) < _MOST_KEPT and warning not in shown:
            shown.append(warning)

    def note(category: str, title: str, event: Any) -> None:
        lines = traceback.format_exception(event.exc_type, event.exc_value, event.exc_traceback)
        text = f"{title}\n\n{''.join(lines)}"
        print(text, file=sys.stderr)  # at once: the test may now wait for that thread for ever
        strays.append((category, text, event.exc_value))

    def in_thread(event: Any) -> None:
        name = event.thread.name if event.thread else "<unknown>"
        note("PytestUnhandledThreadExceptionWarning", f"Exception in thread {name}", event)

    def unraisable(event: Any) -> None:
        title = f"{event.err_msg or 'Exception ignored in'}: {event.object!r}"
        note("PytestUnraisableExceptionWarning", title, event)

    hooks = threading.excepthook, sys.unraisablehook
    with warnings.catch_warnings():
        warnings.resetwarnings()
        warnings.filters.extend(  # type: ignore[attr-defined]
            (action, message, _ByName(name[1], (Warning,), {"named": name}), module, line)
            for action, message, name, module, line in filters
        )
        warnings.showwarning = show  # type: ignore[assignment]
        threading.excepthook, sys.unraisablehook = in_thread, unraisable
        try:
            yield
        finally:
            threading.excepthook, sys.unraisablehook = hooks
        for category, text, error in strays:
            import pytest

            try:
                warnings.warn(getattr(pytest, category)(text), stacklevel=1)
            except Warning as warning:
                raise warning from error
