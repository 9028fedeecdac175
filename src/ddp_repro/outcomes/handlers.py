"""Tells from the source whether an exception that a thread is handling is on its way out."""

import ast
from collections.abc import Sequence

from .model import Error, Stack
from .syntax import nodes_of

_NO_ERRORS = {"GeneratorExit", "StopIteration", "StopAsyncIteration"}


def is_held_up(error: Error, stack: Stack) -> bool:
    """In a `finally`, a `with`, or an `except` that raises. Not in an `except` that copes."""
    if not error.stack or error.type in _NO_ERRORS:
        return False
    caught = error.stack[0]  # a traceback starts at the frame that it has reached
    lines = [frame.line for frame in stack if (frame.file, frame.function) == (caught.file, caught.function)]
    blocks = [node for node in nodes_of(caught.file) if isinstance(node, ast.Try | ast.With)]
    return any(_holds(block, caught.line, line) for line in lines for block in blocks)


def _holds(block: ast.Try | ast.With, raised_at: int, now_at: int) -> bool:
    if isinstance(block, ast.With):
        # `__exit__` runs at the line of the `with`; before Python 3.10, at the body's last line.
        is_leaving = block.lineno <= now_at < block.body[0].lineno or now_at in (raised_at, block.end_lineno)
        return is_leaving and _within(block.body, raised_at) and not _is_in_a_handler(block, now_at)
    if _within(block.finalbody, now_at):
        return _within([*block.body, *block.handlers, *block.orelse], raised_at)
    handlers = (handler for handler in block.handlers if _within([handler], now_at))
    return _within(block.body, raised_at) and any(map(_gives_up, handlers))


def _is_in_a_handler(block: ast.With, line: int) -> bool:
    return _within([node for node in ast.walk(block) if isinstance(node, ast.ExceptHandler)], line)


def _gives_up(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    call = (
        ast.unparse(last.value.func)
        if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call)
        else ""
    )
    return isinstance(last, ast.Raise) or call.endswith("exit")


def _within(nodes: Sequence[ast.stmt | ast.ExceptHandler], line: int) -> bool:
    return any(node.lineno <= line <= (node.end_lineno or node.lineno) for node in nodes)
