"""Packs a function and its arguments for the ranks."""

import ast
import functools
import marshal
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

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
    program: tuple[str, ...] = ("-m", "ddp_inrank.call")


def prepare_call(
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    backend: str | None,
    python: str,
) -> Call:
    defined = function.func if isinstance(function, functools.partial) else function
    name = getattr(defined, "__qualname__", repr(defined))
    module = sys.modules.get(getattr(defined, "__module__", ""))
    file = getattr(module, "__file__", None)
    if module is None or file is None or "<" in name or module.__name__ == "__main__":
        raise UsageError(f"ranks cannot import {name}: define it at the top level of a module")
    for label, value in [
        (name, function),
        *((f"argument {n}", v) for n, v in [*enumerate(args), *kwargs.items()]),
    ]:
        _check_picklable(label, value)
    same_python = python == sys.executable
    rewritten = same_python and "@pytest_ar" in vars(module)
    standard_library = sys.path.index(os.path.dirname(os.__file__))
    payload = {
        "module": module.__name__,
        "file": file,
        "code": _with_assertion_detail(file, Path(file).read_bytes()) if rewritten else None,
        "path": sys.path[standard_library:] if same_python else [],
        "call": pickle.dumps((function, tuple(args), dict(kwargs)), _PROTOCOL),
        "backend": backend,
    }
    ahead = [os.path.abspath(entry) for entry in sys.path[:standard_library] if os.path.isdir(entry or ".")]
    return Call(Path(file), name, tuple(ahead), pickle.dumps(payload, _PROTOCOL), rewritten)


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
