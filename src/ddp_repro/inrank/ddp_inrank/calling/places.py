"""Names a value by its way from a module, so that pytest's process and a rank mean the same one."""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
from contextlib import ExitStack, suppress
from typing import Any, Sequence, Tuple

from .modules import load

ATTRIBUTE, ITEM, CONTENTS = "attribute", "item", "contents"
"""The kinds of step. CONTENTS is all that a list, a set or a context variable holds."""

Step = Tuple[str, Any]
Place = Tuple[str, Tuple[Step, ...]]
"""A module's name, and the steps from it."""

_GETTERS = ("get_", "is_", "are_", "geterr", "active_count")


def describe(place: Place) -> str:
    module, steps = place
    return module + "".join({ATTRIBUTE: f".{key}", ITEM: f"[{key!r}]"}.get(kind, "") for kind, key in steps)


def put(place: Place, value: Sequence[Any], undo: ExitStack) -> None:
    """`value` holds the new value, or nothing to delete the old one."""
    module, (*way, (kind, key)) = place
    owner = _follow(load(module), way)
    if kind == ATTRIBUTE:
        # The rank's own ending needs `open`, `json.dumps` and the like as they were.
        own = getattr(owner, "__dict__", {})
        if key in own:
            undo.callback(setattr, owner, key, own[key])
        if value:
            setattr(owner, key, value[0])
        elif hasattr(owner, key):
            delattr(owner, key)
    elif kind == ITEM:
        if value:
            owner[key] = value[0]
        else:
            owner.pop(key, None)
    elif hasattr(owner, "set"):
        owner.set(value[0])
    else:
        owner.clear()
        (owner.update if isinstance(owner, set) else owner.extend)(value[0])


def fingerprint_at(place: Place) -> object:
    module, steps = place
    try:
        value = _follow(load(module), steps)
    except (AttributeError, LookupError, ImportError):
        return None
    if callable(value) and steps and str(steps[-1][1]).startswith(_GETTERS):
        with suppress(Exception):
            value = value()
    return fingerprint(dict(value) if value is os.environ else list(value) if value is sys.modules else value)


def fingerprint(value: object) -> object:
    """Equal for one object at two times, unless it changed."""
    try:
        return hashlib.sha256(pickle.dumps(value, 4)).digest()
    except Exception:
        with suppress(Exception):
            return repr(value), repr(getattr(value, "__dict__", None))
    return id(value)


def _follow(value: Any, steps: Sequence[Step]) -> Any:
    for kind, key in steps:
        value = getattr(value, key) if kind == ATTRIBUTE else value[key]
    return value
