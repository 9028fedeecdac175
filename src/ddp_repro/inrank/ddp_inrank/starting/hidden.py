"""Keeps modules that were imported on a guess out of sight, until something imports them.

Otherwise a job could use `torch.distributed.fsdp` without importing it, and pass only when warm.
"""

from __future__ import annotations

import copy
import importlib
import sys
from collections import defaultdict
from importlib.machinery import BuiltinImporter, FrozenImporter, ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Container, Iterable, Sequence

from ..observing import imports
from . import recording, side_effects

modules = imports.unseen
_needs: dict[str, tuple[str, ...]] = {}
_closures: dict[str, list[str]] = {}
"""For the likeliest imports. Working one out in a rank would copy hundreds of the server's pages."""
_attributes: dict[str, tuple[dict[str, Any], str]] = {}
_effects: dict[str, list[side_effects.Effect]] = defaultdict(list)
_variables_read: dict[str, set[str]] = {}


def import_unseen(names: Sequence[str]) -> None:
    """Imports those that are installed, and leaves sys.modules and the visible modules as they were."""
    if names:
        visible = set(sys.modules)
        for name in names:
            if name not in all_modules():
                _import_recorded(name, visible)
        _hide(sys.modules.keys() - visible)
        for name in names:
            closure = set(_closure(name, visible))
            _closures[name] = [each for each in modules if each in closure]


def _import_recorded(name: str, visible: set[str]) -> None:
    present = set(all_modules())
    snapshot, permitted = side_effects.Snapshot(), set(side_effects.safe_globals())

    def note_permissions(loading: str) -> None:
        if added := frozenset(side_effects.safe_globals() - permitted):
            permitted.update(added)
            _effects[loading].append(side_effects.Permission(added))

    graph = recording.Graph(note_permissions)
    with recording.variables_read() as _variables_read[name], graph.recording():
        if find_spec(name.partition(".")[0]) and find_spec(name):
            importlib.import_module(name)
    _effects[name] += snapshot.changes()
    added = sys.modules.keys() - present
    # An import that failed counts, since it may have loaded others first.
    unseen = (sys.modules.keys() - visible) | graph.loaded
    for each in (added | graph.loaded) - present:
        _needs[each] = tuple(_with_packages({each, *graph.needs[each]}) & unseen)
    packages = {each.rpartition(".")[0] for each in added} & added
    comes_with = {package: set(_closure(package, visible)) for package in packages}
    for each in added & graph.loaded:
        package, _, attribute = each.rpartition(".")
        namespace = _namespace(sys.modules.get(package))
        if (
            each not in comes_with.get(package, ())
            and attribute in namespace
            and namespace[attribute] is sys.modules[each]
        ):
            _attributes[each] = namespace, attribute


def was_hidden(name: str) -> bool:
    return name in _needs


def module(name: str) -> Any:
    """Hidden or not; None if it is not loaded."""
    return sys.modules.get(name, modules.get(name))


def all_modules() -> dict[str, Any]:
    return {**modules, **sys.modules}


def file_of(module: object) -> str | None:
    file = _namespace(module).get("__file__")
    return file if isinstance(file, str) and file.startswith("/") else None


def variables_read() -> set[str]:
    """If a job changed one of these and then imported the module, it would be too late."""
    return {variable for name, read in _variables_read.items() if name in modules for variable in read}


def variables_written() -> dict[str, str]:
    effects = (effect for name in modules for effect in _effects.get(name, ()))
    return {each.key: each.new for each in effects if isinstance(each, side_effects.Variable)}


def _with_packages(names: Iterable[str]) -> set[str]:
    return {name.rsplit(".", depth)[0] for name in names for depth in range(name.count(".") + 1)}


def _namespace(module: object) -> dict[str, Any]:
    # Not getattr: a lazy module would run code for it.
    return object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}


def _hide(names: set[str]) -> None:
    for name in [name for name in sys.modules if name in names]:
        # Copies of the names lie side by side, so a rank that reveals them writes to few pages.
        modules[name.encode().decode()] = sys.modules.pop(name)
        if name in _attributes:
            namespace, attribute = _attributes[name]
            namespace.pop(attribute, None)
        for effect in _effects.get(name, ()):
            effect.undo()
    if _Finder in sys.meta_path:
        sys.meta_path.remove(_Finder)
    sys.meta_path.insert(0, _Finder)


def _closure(name: str, visible: Container[str]) -> list[str]:
    reached, seen = [name], {name}
    for each in reached:
        for needed in _needs.get(each, ()):
            if needed not in seen and needed not in visible:
                seen.add(needed)
                reached.append(needed)
    return reached


def _reveal(names: Iterable[str]) -> None:
    # Another thread may be importing too: it must find each module either hidden or complete.
    found = {name: each for name in names if (each := modules.get(name)) is not None}
    for name in found.keys() & _attributes.keys():
        namespace, attribute = _attributes[name]
        namespace[attribute] = found[name]
    # The job may have put a stand-in of its own there.
    sys.modules.update({name: each for name, each in found.items() if name not in sys.modules})
    for name in found:
        if modules.pop(name, None) is not None:
            for effect in _effects.get(name, ()):
                effect.redo()


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        module = modules.get(name)
        if module is None:
            return None
        spec = _namespace(module).get("__spec__") or ModuleSpec(name, None)
        # The job may have changed sys.path since, and mean another module of that name.
        if path is None and spec.name == name:
            found = (finder.find_spec(name) for finder in (BuiltinImporter, FrozenImporter, PathFinder))
            first = next(filter(None, found), None)
            if first and first.origin and first.origin != spec.origin:
                for each in [each for each in modules if each.partition(".")[0] == name]:
                    del modules[each]
                return None
        revealing = copy.copy(spec)
        revealing.name, revealing.loader = name, _Loader(name, module, spec.loader)
        return revealing


class _Loader:
    def __init__(self, name: str, module: Any, loader: object) -> None:
        self._name, self._module, self._loader = name, module, loader

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        _reveal(_closures.get(self._name) or _closure(self._name, sys.modules))
        # An import returns what is in sys.modules. Code that calls a loader itself keeps the placeholder.
        sys.modules[self._name] = self._module
        vars(placeholder).update(_namespace(self._module))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)
