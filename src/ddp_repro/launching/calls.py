"""Packs a function and its arguments for the ranks."""

import ast
import functools
import inspect
import marshal
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError

_PROTOCOL = 4  # the newest that every rank's Python reads


@dataclass(frozen=True)
class Call:
    file: Path
    name: str
    import_path: tuple[str, ...]
    """The folders that this process searches ahead of the standard library."""
    payload: bytes
    uses_pytest: bool
    program: tuple[str, ...] = ("-m", "ddp_inrank.calling.call")


@dataclass(frozen=True)
class MarkedTest:
    """A target that is a test's body, with what a rank needs to run it as pytest would."""

    body: Callable[..., object]
    surroundings: Mapping[str, Any]
    conftests: Sequence[tuple[str, str]]
    """The name and file of each one to run ahead of the test's module."""
    loaded_by_path: Mapping[str, str]

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self.body(*args, **kwargs)


def prepare_call(
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    backend: str | None,
    python: str,
) -> Call:
    test = function if isinstance(function, MarkedTest) else None
    function = test.body if test else function
    defined = function.func if isinstance(function, functools.partial) else function
    name = getattr(defined, "__qualname__", repr(defined))
    module = sys.modules.get(getattr(defined, "__module__", ""))
    file = getattr(module, "__file__", None)
    if module is None or file is None or "<" in name or module.__name__ == "__main__":
        raise UsageError(f"ranks cannot import {name}: define it at the top level of a module")
    check_runs_when_called(name, defined)
    try:
        # One pickle, so that an object that is reached in two ways stays one object.
        call = pickle.dumps((function, tuple(args), dict(kwargs), test and test.surroundings), _PROTOCOL)
    except Exception:
        for attribute, value in getattr(getattr(function, "__self__", None), "__dict__", {}).items():
            _check_picklable(f"self.{attribute}", value)
        _check_picklable(name, function)
        for key, value in [*enumerate(args), *kwargs.items()]:
            _check_picklable(f"argument {key}", value)
        raise
    same_python = python == sys.executable
    rewritten = same_python and "@pytest_ar" in vars(module)
    standard_library = sys.path.index(os.path.dirname(os.__file__))
    payload = {
        "module": module.__name__,
        "file": file,
        "code": _with_assertion_detail(file, Path(file).read_bytes()) if rewritten else None,
        "path": sys.path[standard_library:] if same_python else [],
        "call": call,
        "is_test": test is not None,
        "conftests": test.conftests if test else (),
        "loaded_by_path": test.loaded_by_path if test else {},
        "backend": backend,
    }
    ahead = [os.path.abspath(entry) for entry in sys.path[:standard_library] if os.path.isdir(entry or ".")]
    return Call(Path(file), name, tuple(ahead), pickle.dumps(payload, _PROTOCOL), rewritten)


def check_runs_when_called(name: str, function: object) -> None:
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"ranks cannot run {name}, which is async: call asyncio.run in a plain function")
    if inspect.isgeneratorfunction(function):
        raise UsageError(f"ranks cannot run {name}, which is a generator: make it a plain function")


def pickles(value: object) -> bool:
    try:
        pickle.dumps(value, _PROTOCOL)
    except Exception:
        return False
    return True


def _check_picklable(label: str, value: object) -> None:
    try:
        pickle.dumps(value, _PROTOCOL)
    except Exception as error:
        kind = type(value).__name__
        raise UsageError(f"{label} ({kind}) cannot be sent to the ranks, as pickle fails: {error}") from None


@functools.lru_cache(maxsize=16)
def _with_assertion_detail(file: str, source: bytes) -> bytes:
    from _pytest.assertion.rewrite import rewrite_asserts

    tree = ast.parse(source, file)
    rewrite_asserts(tree, source, file)
    return marshal.dumps(compile(tree, file, "exec", dont_inherit=True))
