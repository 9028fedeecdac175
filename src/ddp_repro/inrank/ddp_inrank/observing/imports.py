"""Runs a patch right after a module is imported, so that observing imports nothing early."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Sequence

from .standins import Call, Steps, observe

_patches: dict[str, list[Callable[[Any], None]]] = {}
unseen: dict[str, Any] = {}
"""Modules that a warm server has loaded and keeps out of sys.modules. Importing one runs no loader."""


def when_imported(name: str, patch: Callable[[Any], None]) -> None:
    if not _patches:
        sys.meta_path.insert(0, Finder(_patches.__contains__, _patch_when_loaded))
    _patches.setdefault(name, []).append(patch)  # the module may be imported afresh
    if module := sys.modules.get(name) or unseen.get(name):
        _apply(patch, module)


def _apply(patch: Callable[[Any], None], module: ModuleType) -> None:
    with suppress(AttributeError):  # this release lacks what the patch observes
        patch(module)


class Finder:
    """Lets the other finders find each module that it `wants`, and shows the result to `note`."""

    def __init__(self, wants: Callable[[str], bool], note: Callable[[str, ModuleSpec], None]) -> None:
        self._wants, self._note = wants, note
        self._finding: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self._wants(name) or name in self._finding:  # another finder may ask all the others too
            return None
        self._finding.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            self._note(name, spec)
        return spec


def _patch_when_loaded(name: str, spec: ModuleSpec) -> None:
    observe(spec.loader, "exec_module", lambda call: _patch_after_loading(name, call))


def _patch_after_loading(name: str, call: Call) -> Steps:
    module, result = call.args[0], (yield)
    if result.error is None and module.__name__ == name:
        for patch in _patches[name]:
            _apply(patch, module)
