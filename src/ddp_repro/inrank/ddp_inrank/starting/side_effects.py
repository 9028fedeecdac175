"""What an import changed outside its own modules, so that it can be undone while those are hidden."""

from __future__ import annotations

import os
import sys
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, Union


class Variable(NamedTuple):
    key: str
    old: str | None
    new: str

    def undo(self) -> None:
        if self.old is None:
            os.environ.pop(self.key, None)
        else:
            os.environ[self.key] = self.old

    def redo(self) -> None:
        if os.environ.get(self.key) == self.old:
            os.environ[self.key] = self.new


class Replacement(NamedTuple):
    namespace: dict[str, Any]
    key: str
    old: object
    new: object

    def undo(self) -> None:
        self.namespace[self.key] = self.old

    def redo(self) -> None:
        if self.namespace.get(self.key) is self.old:
            self.namespace[self.key] = self.new


class Permission(NamedTuple):
    """Types that `torch.load` accepts only once their module is imported, as with DTensor."""

    types: frozenset[object]

    def undo(self) -> None:
        safe_globals().difference_update(self.types)

    def redo(self) -> None:
        safe_globals().update(self.types)


Effect = Union[Variable, Replacement, Permission]


class Snapshot:
    def __init__(self) -> None:
        self._env = dict(os.environ)
        namespaces = (vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType)
        # The wrapper that torch._dynamo puts around torch.manual_seed imports it, for one.
        self._values = [
            (namespace, key, value)
            for namespace in namespaces
            for key, value in namespace.items()
            if type(value) is FunctionType
        ]
        if "tempfile" in sys.modules:  # it remembers the first folder that it finds
            self._values.append((vars(sys.modules["tempfile"]), "tempdir", sys.modules["tempfile"].tempdir))

    def changes(self) -> list[Effect]:
        written = ((key, value) for key, value in os.environ.items() if self._env.get(key) != value)
        return [
            *(Variable(key, self._env.get(key), value) for key, value in written),
            *(
                Replacement(namespace, key, old, namespace[key])
                for namespace, key, old in self._values
                if namespace.get(key, old) is not old
            ),
        ]


def safe_globals() -> set[object]:
    found = getattr(sys.modules.get("torch._weights_only_unpickler"), "_marked_safe_globals_set", None)
    return found if isinstance(found, set) else set()
