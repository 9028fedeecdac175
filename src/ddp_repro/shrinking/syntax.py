"""Edits syntax trees without changing them in place.

A node's `lineno` is its mark: the statement of the original project that it came from.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

Edit = dict[Any, Any]
"""What takes the place of each node: a node, a list of them or None. Their parts may be edited too."""

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom

_Node = TypeVar("_Node", bound=ast.AST)
_SHARED = (ast.expr_context, ast.operator, ast.boolop, ast.cmpop, ast.unaryop)
_HAS_HEAD = (ast.stmt, ast.excepthandler)
_HAS_EFFECT = (ast.Call, ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr, ast.comprehension)


def rewritten(root: _Node, edit: Mapping[ast.AST, Any]) -> _Node:
    """A new node takes the mark of the one that it replaces."""
    replacing: set[ast.AST] = set()

    def rewrite(node: Any, mark: int) -> list[Any]:
        if not isinstance(node, ast.AST) or isinstance(node, _SHARED):
            return [node]
        mark = mark_of(node) or mark
        if node in edit and node not in replacing:
            replacing.add(node)
            parts = [edit[node]] if isinstance(edit[node], ast.AST) else edit[node] or ()
            new = [each for part in parts for each in rewrite(part, mark)]
            replacing.remove(node)
            return new
        copy: Any = type(node).__new__(type(node))
        copy.lineno = mark
        for name, old in ast.iter_fields(node):
            if isinstance(old, list):
                setattr(copy, name, [each for item in old for each in rewrite(item, mark)])
            else:
                setattr(copy, name, next(iter(rewrite(old, mark)), None))
        if getattr(copy, "body", None) == [] and not isinstance(copy, ast.Module):
            copy.body = rewrite(ast.Pass(), mark)
        if type(copy).__name__ == "Interpolation":  # a t-string is written from this text, not from its value
            copy.str = ast.unparse(ast.FormattedValue(copy.value, -1, None))[1:-1]
        if isinstance(copy, ast.Try) and not (copy.handlers or copy.finalbody):
            return [*copy.body, *copy.orelse]
        return [copy]

    result: _Node = rewrite(root, 0)[0]
    return result


def changed(node: _Node, **fields: Any) -> _Node:
    copy = type(node).__new__(type(node))
    vars(copy).update(vars(node), **fields)
    return copy


def mark_of(node: ast.AST) -> int:
    return vars(node).get("lineno", 0)  # type: ignore[no-any-return]


def marks_in(node: ast.AST) -> set[int]:
    return set(map(mark_of, ast.walk(node)))


def head_of(statement: ast.AST) -> Iterator[ast.AST]:
    """The statement's own nodes, without the statements that it holds."""
    yield statement
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, (*_HAS_HEAD, *_SHARED)):
            yield from head_of(child)


def statements_in(tree: ast.AST) -> Iterator[Any]:
    """Each before those that it holds. An `except` counts as one."""
    for child in ast.iter_child_nodes(tree):
        if isinstance(child, _HAS_HEAD):
            yield child
        if not isinstance(child, ast.expr):
            yield from statements_in(child)


def parents_in(trees: Iterable[ast.AST]) -> dict[ast.AST, ast.AST]:
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {child: node for node in nodes for child in ast.iter_child_nodes(node)}


def around(node: ast.AST, parents: Mapping[ast.AST, ast.AST]) -> Iterator[ast.AST]:
    """The innermost first."""
    while node in parents:
        node = parents[node]
        yield node


def new_statements(source: str) -> list[ast.stmt]:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        vars(node).pop("lineno", None)
    return tree.body


def new_expression(source: str) -> ast.expr:
    statement = new_statements(f"({source})")[0]
    assert isinstance(statement, ast.Expr)
    return statement.value


def assignment(parameter: ast.arg, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(parameter.arg, ast.Store())], value, lineno=mark_of(parameter))


def dotted(node: ast.AST) -> str:
    """As in `torch.nn.Linear`. Empty for any other expression."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(value, name) if start := dotted(value):
            return f"{start}.{name}"
    return ""


def last_name(node: ast.AST) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Call(function):
            return last_name(function)
    return ""


def is_pure(node: ast.AST) -> bool:
    return not any(isinstance(each, _HAS_EFFECT) for each in ast.walk(node))


def is_docstring(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Constant(str())):
            return True
    return False
