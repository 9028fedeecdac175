"""The conftest.py files that a marked test's ranks may need."""

import ast
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from .fixtures import patches, source
from .fixtures.project import is_project_module, namespace
from .fixtures.state import Change

_INHERITED = ("os.environ", "sys.path", "pytest.", "warnings.", "collect_ignore")


def to_run(item: pytest.Item) -> list[tuple[str, str]]:
    """The name and file of each one above the test that does something when it is imported."""
    above = [each for each in _loaded(item.config) if Path(each.__file__).parent in item.path.parents]
    return [(each.__name__, each.__file__) for each in above if _acts_when_imported(each.__file__)]


def set_by_hooks(config: pytest.Config) -> Iterator[Change]:
    """Hooks run before anything can be compared, so this is only what their source assigns."""
    for conftest in _loaded(config):
        hooks = [value for name, value in vars(conftest).items() if name.startswith("pytest_")]
        for passage in (passage for hook in hooks for passage in source.of_function(hook)):
            yield from (each for each in patches.assigned(passage) if each.place[0] != conftest.__name__)


def files(config: pytest.Config) -> dict[str, str]:
    namespaces = [vars(each) for each in _loaded(config) if each is sys.modules.get(each.__name__)]
    return {each["__name__"]: each["__file__"] for each in namespaces}


def _loaded(config: pytest.Config) -> list[Any]:
    plugins = [plugin for _, plugin in config.pluginmanager.list_name_plugin() if is_project_module(plugin)]
    return [each for each in plugins if os.path.basename(namespace(each)["__file__"]) == "conftest.py"]


@functools.cache
def _acts_when_imported(file: str) -> bool:
    """Whether its top level does more than import and define. Otherwise a rank is spared its imports."""

    def acts(node: ast.AST) -> bool:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return False
        # These reach a rank in other ways, or concern only pytest.
        if isinstance(node, ast.Expr | ast.Assign) and ast.unparse(node).startswith(_INHERITED):
            return False
        stores = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        calls = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        return stores or calls or any(map(acts, ast.iter_child_nodes(node)))

    return acts(ast.parse(Path(file).read_bytes()))
