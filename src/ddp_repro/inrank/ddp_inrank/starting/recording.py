"""Records what imports do: which modules each one needs, and which variables and names they look up."""

from __future__ import annotations

import builtins
import importlib
import os
import sys
from collections import defaultdict, deque
from contextlib import contextmanager
from importlib.util import resolve_name
from types import SimpleNamespace
from typing import Any, Callable, Iterator


class Graph:
    """Which modules each module imported as it loaded, also those that were loaded already."""

    def __init__(self, before_step: Callable[[str], None]) -> None:
        """`before_step` gets the module that has been loading, whenever another takes its turn."""
        self.needs: dict[str, set[str]] = defaultdict(set)
        self.loaded: set[str] = set()
        """Those that Python's importer loaded. Others were put in sys.modules by hand, or by native code."""
        self._before_step = before_step
        self._loading = [""]
        self._known = set(sys.modules)

    @contextmanager
    def recording(self) -> Iterator[None]:
        importer: Any = importlib._bootstrap
        statement, load = builtins.__import__, importer._find_and_load

        def __import__(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            module = statement(name, globals, locals, fromlist, level)
            if level:
                name = resolve_name("." * level + name, globals.get("__package__") or globals["__name__"])
            self.needs[self._loading[-1]].update([name, *(f"{name}.{part}" for part in fromlist or ())])
            return module

        def _find_and_load(name: str, *arguments: Any) -> Any:
            self.needs[self._loading[-1]].add(name)
            if name in sys.modules:
                return load(name, *arguments)
            self._end_step()
            self._known.add(name)
            self.loaded.add(name)
            self._loading.append(name)
            try:
                return load(name, *arguments)
            finally:
                self._end_step()
                self._loading.pop()

        builtins.__import__, importer._find_and_load = __import__, _find_and_load
        try:
            yield
        finally:
            builtins.__import__, importer._find_and_load = statement, load

    def _end_step(self) -> None:
        if not sys.modules.keys() <= self._known:
            self.needs[self._loading[-1]].update(sys.modules.keys() - self._known)
            self._known.update(sys.modules)
        self._before_step(self._loading[-1])


@contextmanager
def modules_sought() -> Iterator[set[str]]:
    """Also those that were not found: a library behaves differently once they can be."""
    names: set[str] = set()
    finds_nothing = SimpleNamespace(find_spec=lambda name, path=None, target=None: names.add(name))
    sys.meta_path.insert(0, finds_nothing)
    try:
        yield names
    finally:
        sys.meta_path.remove(finds_nothing)


@contextmanager
def variables_read() -> Iterator[set[str]]:
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__
    read: set[str] = set()
    being_copied: deque[str] = deque()

    def __iter__(self: Any) -> Any:
        being_copied.clear()
        being_copied.extend(iterate(self))
        return iterate(self)

    def __getitem__(self: Any, name: Any) -> Any:
        # A copy of the whole environment, made for a subprocess, depends on no one variable.
        if being_copied and being_copied[0] == name:
            being_copied.popleft()
        else:
            being_copied.clear()
            read.add(os.fsdecode(name))
        return get(self, name)

    environ.__getitem__, environ.__iter__ = __getitem__, __iter__
    try:
        yield read
    finally:
        environ.__getitem__, environ.__iter__ = get, iterate
