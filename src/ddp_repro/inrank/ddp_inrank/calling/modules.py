"""Loads a project's modules in a rank. pytest gives some of them names that cannot be imported."""

from __future__ import annotations

import importlib
import io
import marshal
import pickle
import sys
from contextlib import suppress
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from .assertions import explain_comparisons

loaded_by_path: dict[str, str] = {}
"""The file of each module that pytest loaded itself."""


def load_file(name: str, path: str, rewritten_code: bytes | None = None) -> None:
    if "." in name:
        with suppress(ModuleNotFoundError):
            importlib.import_module(name.rpartition(".")[0])
    if name in sys.modules:
        return
    spec: Any = spec_from_file_location(name, path)
    module = sys.modules[name] = module_from_spec(spec)
    # pickle imports the outermost package of a name, whether or not that is a real one.
    outermost = name.partition(".")[0]
    sys.modules.setdefault(outermost, ModuleType(outermost))
    if rewritten_code:
        explain_comparisons()
        exec(marshal.loads(rewritten_code), vars(module))
    else:
        spec.loader.exec_module(module)


def run_conftests(conftests: list[tuple[str, str]]) -> None:
    for name, path in conftests:
        load_file(name, path)
        if loaded_by_path.get(name) != path:  # a deeper one has taken its name
            del sys.modules[name]


def load(name: str) -> ModuleType:
    if name in loaded_by_path:
        load_file(name, loaded_by_path[name])
    return sys.modules.get(name) or importlib.import_module(name)


def unpickle(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        load(module)
        return super().find_class(module, name)
