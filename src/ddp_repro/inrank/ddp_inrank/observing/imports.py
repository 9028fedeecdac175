"""Runs a patch right after a module is imported, so that observing imports nothing early."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Sequence

_patches: dict[str, Callable[[Any], None]] = {}


def when_imported(name: str, patch: Callable[[Any], None]) -> None:
    if name in sys.modules:
        _apply(patch, sys.modules[name])
        return
    if not _patches:
        sys.meta_path.insert(0, _PatchingFinder())
    _patches[name] = patch


def _apply(patch: Callable[[Any], None], module: ModuleType) -> None:
    with suppress(AttributeError):  # this release lacks what the patch observes
        patch(module)


class _PatchingFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _patches:
            return None
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            _patch_after_loading(name, spec.loader)
        return spec


def _patch_after_loading(name: str, loader: Any) -> None:
    load = loader.exec_module

    def exec_module(module: ModuleType) -> None:
        load(module)
        if module.__name__ == name:
            _apply(_patches[name], module)

    loader.exec_module = exec_module
