"""Finds the environment variables that a job's own source may change, at any point of its run."""

import ast
import functools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from .job import Job
from .sources import Sources, packages_around, parse

_CHANGING_METHODS = ("pop", "setdefault", "update")
_CHANGING_FUNCTIONS = ("delenv", "putenv", "setenv", "unsetenv")


class _Summary(NamedTuple):
    variables: frozenset[str]
    imports: frozenset[tuple[str, int]]
    """Each name, and the number of dots before it."""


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
            summary = _summarize(file.read_bytes() if file.suffix != ".so" else b"")
            variables |= summary.variables
            for name, level in summary.imports:
                folders = [file.parents[level - 1]] if level else sources.own_folders
                imported = set(sources.files(name, folders)) - seen
                seen |= imported
                files += imported
    return sorted(variables)


@functools.lru_cache(maxsize=4096)
def _summarize(source: bytes) -> _Summary:
    tree = parse(source)
    variables: set[str] = set()
    imports: set[tuple[str, int]] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports.update((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            imports.update((f"{node.module or ''}.{alias.name}", node.level) for alias in node.names)
        elif _changes_environment(node):
            # Where the name is computed, it can be any that the file spells out.
            variables.update(set(_names_in(node)) or _names_in(tree))
    own = (each for each in imports if each[0].partition(".")[0] != "ddp_repro")
    return _Summary(frozenset(variables), frozenset(own))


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
