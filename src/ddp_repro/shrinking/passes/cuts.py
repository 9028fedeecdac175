"""Takes code away."""

import ast
import re
from collections.abc import Iterator

from ..program import Program
from ..scopes import is_read, name_of
from ..syntax import (
    Definition,
    Edit,
    Function,
    Import,
    changed,
    is_docstring,
    last_name,
    mark_of,
    marks_in,
    statements_in,
)
from ..tidying import names_read
from ..trace import Trace, is_probed

# 48 can be divided among any usual number of attention heads.
_SIZES = {"depth|layer|blocks|epochs": 2, "dim|hidden|embd|width|d_model": 48}
_EXTRAS = ("callbacks", "logger", "loggers", "num_workers")
# Without these, the script would do something else on a machine with a GPU, or run on once the bug is fixed.
_KEPT_KEYWORDS = {"accelerator", "devices", "backend", "use_cpu", "ddp_backend", "max_epochs", "max_steps"}
# Without the first, a job ends badly now and then.
_KEPT_CALLS = {"destroy_process_group", "__init__"}


def never_ran(program: Program, trace: Trace) -> Iterator[Edit]:
    """Block by block and the last first: half of such code would lack what the other half defines."""

    def is_dead(node: ast.AST) -> bool:
        first = node.body[0] if isinstance(node, ast.ExceptHandler) else node
        return is_probed(first) and first not in trace.ran and not _is_anchored(node, program)

    def within(node: ast.AST) -> Iterator[Edit]:
        children = [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr)]
        dead: Edit = dict.fromkeys(filter(is_dead, children))
        yield from [dead] if dead else []
        for child in reversed(children):
            yield from () if child in dead else within(child)

    for tree in program.trees.values() if trace.ran else ():
        yield from within(tree)


def never_called(program: Program, trace: Trace) -> Iterator[Edit]:
    read = names_read(program.trees.values())
    for node in program.nodes() if trace.ran else ():
        is_method = isinstance(program.parents[node], ast.ClassDef)
        if isinstance(node, Function) and node not in trace.ran and (is_method or node.name not in read):
            yield {node: None}


def descriptions(program: Program) -> Iterator[Edit]:
    """Docstrings and annotations."""
    for node in program.nodes():
        if is_docstring(node):
            yield {node: None}
        elif (annotation := isinstance(node, ast.arg) and node.annotation) or (
            annotation := isinstance(node, Function) and node.returns
        ):
            yield {annotation: None}
        elif isinstance(node, ast.AnnAssign) and not isinstance(program.parents[node], ast.ClassDef):
            yield {node: node.value and ast.Assign([node.target], node.value, lineno=0)}


def unused(program: Program) -> Iterator[Edit]:
    """Whatever binds a name that nothing reads."""
    read = names_read(program.trees.values())
    unread = {
        node
        for scopes in program.scopes.values()
        for (scope, _), nodes in scopes.variables.items()
        if isinstance(scope, Function) and not any(map(is_read, nodes))
        for node in nodes
    }
    for node in program.nodes():
        if isinstance(program.parents[node], ast.ClassDef):
            continue
        if isinstance(node, ast.alias | Definition) and name_of(node) not in read:
            yield from [] if _is_anchored(node, program) else [{node: None}]
        elif isinstance(node, ast.Assign):
            targets = [each for target in node.targets for each in getattr(target, "elts", [target])]
            if all(each in unread or last_name(each) not in {*read, ""} for each in targets):
                yield from [] if _is_anchored(node, program) else [{node: None}]
                yield from [] if isinstance(targets[0], ast.Attribute) else [{node: ast.Expr(node.value)}]


def statements(program: Program, only_callers: bool = False) -> Iterator[Edit]:
    """The last first, since later statements need earlier ones.

    With `only_callers`, those beside the calls that lead to the fault: each may stand for much code.
    """
    read = names_read(program.trees.values())
    calls = (node for node in program.parents if isinstance(node, ast.Call))
    asked = {last_name(call) for call in calls if not isinstance(program.parents[call], ast.Expr)}

    def is_needed(node: ast.AST, parent: ast.AST) -> bool:
        match node:
            case ast.Expr(value):
                return last_name(value) in _KEPT_CALLS
            case ast.Return():
                return name_of(parent) in asked
        is_used = isinstance(node, Definition) and node.name in read - _KEPT_CALLS
        return is_used or isinstance(node, Import | ast.Pass)

    def within(node: ast.AST) -> Iterator[Edit]:
        for child in reversed(list(ast.iter_child_nodes(node))):
            if isinstance(child, ast.stmt | ast.ExceptHandler):
                is_anchored = _is_anchored(child, program) or bool(marks_in(child) & program.anchors.tested)
                if not (is_anchored or is_needed(child, node)):
                    yield {child: None}
                if is_anchored or not only_callers:
                    yield from within(child)
            elif isinstance(child, ast.match_case):
                yield from within(child)

    for tree in reversed(list(program.trees.values())):
        yield from within(tree)


def decorators(program: Program) -> Iterator[Edit]:
    for node in program.nodes():
        yield from ({each: None} for each in getattr(node, "decorator_list", ()))


def options(program: Program, trace: Trace) -> Iterator[Edit]:
    """Keyword arguments, and the items of lists and dicts. The largest first."""
    found: list[Edit] = []
    for node in program.free_nodes():
        match node:
            case ast.Call(function, items, keywords):
                kept = {*_KEPT_KEYWORDS, *(trace.only("required", node) or "").split()}
                found += ({each: None} for each in keywords if not (each.arg in kept or _is_a_size(each)))
                if last_name(function) == "Sequential" and items[1:]:
                    found += ({item: None} for item in reversed(items))
            case ast.List(items, ast.Load()):
                found += ({item: None} for item in reversed(items))
            case ast.Dict(keys, values):
                found += ({key: None, value: None} for key, value in zip(keys, values, strict=True) if key)
    return iter(sorted(found, key=lambda edit: -sum(1 for node in edit for _ in ast.walk(node))))


def _is_a_size(keyword: ast.keyword) -> bool:
    """A library's default for one, such as the 12 layers of GPT-2, is mostly far larger."""
    return any(re.search(pattern, keyword.arg or "") for pattern in (*_SIZES, "vocab|head"))


def extras(program: Program) -> Iterator[Edit]:
    """Callbacks and loggers cost time in every run, so they go early."""
    for node in program.free_nodes():
        if isinstance(node, ast.Call) and last_name(node).endswith(("Trainer", "Fabric", "Loader")):
            yield from ({each: None} for each in node.keywords if each.arg in _EXTRAS)


def blocks(program: Program) -> Iterator[Edit]:
    """Keeps what is inside a block, without the block."""
    for node in program.free_nodes():
        match node:
            case _ if mark_of(node) in program.anchors.required:
                pass
            case ast.If(_, body, orelse):
                yield from ({node: branch} for branch in (body, orelse) if branch)
            case ast.Try(body, _, orelse, finalbody):
                yield {node: [*body, *orelse, *finalbody]}
            case ast.With(_, body) | ast.While(_, body):
                yield {node: body}
            case ast.For(ast.Tuple([ast.Name(), item]), ast.Call(ast.Name("enumerate"), [items])):
                yield {node: changed(node, target=item, iter=items)}
            case ast.For(_, _, body):
                yield {node: body}


def operands(program: Program) -> Iterator[Edit]:
    """Keeps a part of an expression."""
    imported = {name_of(each) for each in program.parents if isinstance(each, ast.alias)}
    for node in program.free_nodes():
        is_used = not isinstance(program.parents[node], ast.Expr)
        match node:
            case ast.BinOp(left, _, right) | ast.IfExp(_, left, right) | ast.BoolOp(_, [left, *_, right]):
                yield from ({node: each} for each in (left, right))
            case ast.Call(function, arguments) if is_used:
                receiver = [function.value] if isinstance(function, ast.Attribute) else []
                parts = [*arguments[:1], *receiver]
                yield from ({node: each} for each in parts if _may_stand_for_call(each, imported))


def _may_stand_for_call(part: ast.expr, imported: set[str | None]) -> bool:
    """Not a constant, a module or `self`."""
    start = part
    while isinstance(start, ast.Attribute):
        start = start.value
    is_value = isinstance(part, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.BinOp)
    return (
        is_value
        and name_of(part) != "self"
        and (isinstance(start, ast.Call) or name_of(start) not in imported)
    )


def sizes(program: Program) -> Iterator[Edit]:
    """Arguments whose names say that they make a model deep or wide, or a job long."""
    for node in program.free_nodes():
        named: list[tuple[str | None, ast.expr]] = []
        if isinstance(node, ast.keyword):
            named = [(node.arg, node.value)]
        elif isinstance(node, ast.arguments):
            named = [
                (each.arg, value) for each, value in zip(node.args[::-1], node.defaults[::-1], strict=False)
            ]
        for name, value in named:
            small = next((size for pattern, size in _SIZES.items() if re.search(pattern, name or "")), None)
            if small and isinstance(value, ast.Constant) and type(value.value) is int and value.value > small:
                yield {value: ast.Constant(small)}


def numbers(program: Program, small: int) -> Iterator[Edit]:
    """Sizes must fit each other, so all numbers of one value change together."""
    by_value: dict[int, Edit] = {}
    for node in program.free_nodes():
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value > small:
            by_value.setdefault(node.value, {})[node] = ast.Constant(small)
    return (by_value[value] for value in sorted(by_value, reverse=True))


def _is_anchored(node: ast.AST, program: Program) -> bool:
    if not isinstance(node, ast.stmt | ast.ExceptHandler):
        return False
    is_caller = any(mark_of(each) in program.anchors.callers for each in (node, *statements_in(node)))
    return is_caller or not program.anchors.required.isdisjoint(marks_in(node))
