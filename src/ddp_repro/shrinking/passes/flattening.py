"""Joins the project's modules into one file, in the order in which they are imported."""

import ast
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from ..program import Program
from ..references import reference
from ..scopes import Scopes, bound_name, is_read, name_of, origin_of
from ..syntax import Edit, Function, Import, around, changed, new_expression, rewritten, statements_in


class _Symbol(NamedTuple):
    """What a global name stands for, whichever file names it."""

    file: Path | None
    """None for something that a library has."""
    name: str


_Meaning = _Symbol | str
"""A text is the name of one of the project's modules."""


@dataclass
class _Module:
    name: str
    tree: ast.Module
    """Without its imports of other modules of the project."""
    scopes: Scopes
    imported: dict[str, str] = field(default_factory=dict)
    """The origin of each name that those imports bound."""
    starred: list[str] = field(default_factory=list)
    needs: list[list[str]] = field(default_factory=list)
    """The modules that run before each top-level statement, and at last those that run after all."""

    @cached_property
    def origins(self) -> dict[ast.AST, str]:
        """Of what it imports from libraries."""
        imports = (each for each in statements_in(self.tree) if isinstance(each, Import))
        return {alias: origin_of(each, alias) for each in imports for alias in each.names}


def flattened(program: Program, folder: Path) -> Program:
    """Paths in the result start at `folder`."""
    tree = _Flattener(program, folder).joined()
    return replace(program, trees={program.entry: tree}, modules={}).edited({})


class _Flattener:
    def __init__(self, program: Program, folder: Path) -> None:
        self._program, self._folder = program, folder
        self._packages = {
            name.rsplit(".", cut)[0] for name in program.modules for cut in range(name.count(".") + 1)
        }
        self._modules = {path: self._read(path) for path in program.trees}
        self._names: dict[_Symbol, str] = {}
        self._joined: set[Path] = set()

    def joined(self) -> ast.Module:
        uses = {path: list(self._uses_in(path)) for path in self._modules}
        self._choose_names([use for each in uses.values() for use in each])
        for path, module in self._modules.items():
            module.tree = self._renamed(path, uses[path])
        entry = self._program.entry
        self._joined.add(entry)
        packages = self._run(self._modules[entry].name.rpartition(".")[0])
        body = [*packages, *self._statements(entry)]
        futures = {ast.unparse(each): each for each in body if getattr(each, "module", "") == "__future__"}
        rest = [each for each in body if getattr(each, "module", "") != "__future__"]
        return ast.Module([*futures.values(), *rest], [])

    def _read(self, path: Path) -> _Module:
        program, tree = self._program, self._program.trees[path]
        name = next((name for name, file in program.modules.items() if file == path), "__main__")
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        imported: dict[str, str] = {}
        starred: list[str] = []
        needs: list[list[str]] = [[] for _ in range(len(tree.body) + 1)]
        edit: Edit = {}
        for position, top in enumerate(tree.body):
            for statement in (each for each in (top, *statements_in(top)) if isinstance(each, Import)):
                for alias in statement.names:
                    origin = _absolute(origin_of(statement, alias), package)
                    if origin.partition(".")[0] in self._packages:
                        edit[alias] = None
                        if alias.name == "*":
                            starred.append(origin.removesuffix(".*"))
                        else:
                            imported[bound_name(alias)] = origin
                        # An import in a function may be there to avoid a circle.
                        is_late = any(isinstance(each, Function) for each in around(alias, program.parents))
                        wanted = alias.name if isinstance(statement, ast.Import) else origin
                        needs[-1 if is_late and path != program.entry else position].append(wanted)
        tree = rewritten(tree, edit)
        return _Module(name, tree, Scopes(tree), imported, starred, needs)

    def _meaning(self, path: Path, name: str, asking: frozenset[object] = frozenset()) -> _Meaning | None:
        module = self._modules[path]
        if (path, name) in asking:
            return None
        asking |= {(path, name)}
        if name in module.imported:
            first, *rest = module.imported[name].split(".")
            *packages, last = rest or [""]
            return self._member(".".join([first, *packages]), last, asking) if rest else first
        if bindings := [node for node in module.scopes.globals.get(name, ()) if not is_read(node)]:
            found = {module.origins.get(node) for node in bindings}
            origin = found.pop() if len(found) == 1 else None
            return _Symbol(None, origin) if origin else _Symbol(path, name)
        starred = (self._member(each, name, asking) for each in reversed(module.starred))
        return None if name.startswith("_") else next(filter(None, starred), None)

    def _member(self, module: str, name: str, asking: frozenset[object] = frozenset()) -> _Meaning | None:
        path = self._program.modules.get(module)
        found = self._meaning(path, name, asking) if path else None
        return found or (f"{module}.{name}" if f"{module}.{name}" in self._packages else None)

    def _uses_in(self, path: Path) -> Iterator[tuple[ast.AST, _Meaning]]:
        """Each node that names a global. For `package.module.name`, that is the whole expression."""
        module = self._modules[path]
        attributes: dict[ast.AST, ast.Attribute] = {
            node.value: node for node in ast.walk(module.tree) if isinstance(node, ast.Attribute)
        }
        for name, nodes in module.scopes.globals.items():
            start = None if name == "*" else self._meaning(path, name)
            for node in nodes if start else ():
                meaning = start
                while isinstance(meaning, str) and (outer := attributes.get(node)):
                    if not (member := self._member(meaning, outer.attr)):
                        break
                    node, meaning = outer, member
                assert meaning
                yield node, meaning

    def _choose_names(self, uses: list[tuple[ast.AST, _Meaning]]) -> None:
        """A symbol keeps its name unless something else has that where the symbol is used."""
        spellings: dict[_Symbol, list[str | None]] = {}
        for node, meaning in sorted(uses, key=lambda use: is_read(use[0])):
            if isinstance(meaning, _Symbol):
                spellings.setdefault(meaning, []).append(name_of(node))
        scopes = [module.scopes for module in self._modules.values()]
        local = {name for each in scopes for scope, name in each.variables if scope is not each.tree}
        taken = {
            name
            for path, each in self._modules.items()
            for name in each.scopes.globals
            if not self._meaning(path, name)
        }
        for symbol, (first, *others) in spellings.items():
            wish = first or symbol.name.rpartition(".")[2]
            name = next(
                each
                for each in chain([wish], (f"{wish}_{number}" for number in count(2)))
                if each not in taken and (each not in local or {wish, *others} == {each})
            )
            taken.add(name)
            self._names[symbol] = name

    def _renamed(self, path: Path, uses: list[tuple[ast.AST, _Meaning]]) -> ast.Module:
        module = self._modules[path]
        edit: Edit = {}
        new_names = {}
        for node, meaning in uses:
            if isinstance(meaning, str):  # the module as an object: its names are now those of the script
                edit[node] = ast.Subscript(reference("sys.modules"), new_expression("__name__"), ast.Load())
                continue
            name = new_names[name_of(node)] = self._names[meaning]
            if isinstance(node, ast.Name | ast.Attribute):
                edit[node] = ast.Name(name, node.ctx)
            elif name != name_of(node):
                edit[node] = _binding(node, name)
        for node in statements_in(module.tree):
            if isinstance(node, ast.Global):
                edit[node] = ast.Global([new_names.get(name, name) for name in node.names])
        own = {"__file__": os.path.relpath(path, self._folder)}
        own.update({} if path == self._program.entry else {"__name__": module.name})
        for name, value in own.items():
            edit.update({node: ast.Constant(value) for node in module.scopes.globals.get(name, ())})
        return rewritten(module.tree, edit)

    def _statements(self, path: Path) -> Iterator[ast.stmt]:
        module = self._modules[path]
        for statement, needed in zip([*module.tree.body, None], module.needs, strict=True):
            for name in needed:
                yield from self._run(name)
            if statement:
                yield statement

    def _run(self, name: str) -> Iterator[ast.stmt]:
        """What importing that name runs, unless it has run already."""
        for cut in reversed(range(name.count(".") + 1)):
            path = self._program.modules.get(name.rsplit(".", cut)[0])
            if path and path not in self._joined:
                self._joined.add(path)
                yield from self._statements(path)


def _binding(node: ast.AST, name: str) -> ast.AST | list[ast.AST]:
    """The same, under another name."""
    match node:
        case ast.alias(module, None) if "." in module:  # with `as`, it would bind the inner module
            return [node, ast.alias(bound_name(node), name)]
        case ast.alias():
            return changed(node, asname=name)
        case ast.MatchMapping():
            return changed(node, rest=name)
    return changed(node, name=name)


def _absolute(origin: str, package: str) -> str:
    name = origin.lstrip(".")
    level = len(origin) - len(name)
    return f"{package.rsplit('.', level - 1)[0]}.{name}" if level else name
