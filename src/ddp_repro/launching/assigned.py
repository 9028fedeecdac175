"""Finds the environment variables that a job's own source may change, at any point of its run."""

import ast
import functools
from collections.abc import Iterator, Mapping
from contextlib import suppress

from .job import Job
from .sources import Sources, imports_in, packages_around, parse

_CHANGING_METHODS = ("pop", "setdefault", "update")
_CHANGING_FUNCTIONS = ("delenv", "putenv", "setenv", "unsetenv")


def assigned_variables(job: Job, env: Mapping[str, str]) -> list[str]:
    sources = Sources(job, env)
    if job.call:
        files = [*packages_around(job.call.file), job.call.file]
    elif sources.script:
        files = [sources.script]
    else:
        files = list(sources.files(f"{job.program[1]}.__main__", sources.folders))
    variables: set[str] = set()
    seen = set(files)
    while files:
        file = files.pop()
        with suppress(OSError, SyntaxError, ValueError, RecursionError, IndexError):
            changed, imports = _summarize(file.read_bytes() if file.suffix != ".so" else b"")
            variables |= changed
            for name, level in imports:
                folders = [file.parents[level - 1]] if level else sources.own_folders
                imported = set(sources.files(name, folders)) - seen
                seen |= imported
                files += imported
    return sorted(variables)


@functools.lru_cache(maxsize=4096)
def _summarize(source: bytes) -> tuple[set[str], set[tuple[str, int]]]:
    """The variables that it may change, and its imports."""
    tree = parse(source)
    changes = filter(_changes_environment, ast.walk(tree))
    # Where the name is computed, it can be any that the file spells out.
    variables = {name for node in changes for name in set(_names_in(node)) or _names_in(tree)}
    return variables, {each for each in imports_in(tree) if each[0].partition(".")[0] != "ddp_repro"}


def _changes_environment(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(value, _, ast.Store() | ast.Del()) | ast.AugAssign(value):
            return _last_name(value) == "environ"
        case ast.Call(ast.Attribute(value, method)) if method in _CHANGING_METHODS:
            return _last_name(value) == "environ"
        case ast.Call(ast.Attribute(value, "dict")):
            return _last_name(value) == "patch"
        case ast.Call(function):
            return _last_name(function) in _CHANGING_FUNCTIONS
    return False


def _last_name(node: ast.expr) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _names_in(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Constant(str(name)) | ast.keyword(str(name)) if name.isidentifier() and name.isupper():
                yield name
