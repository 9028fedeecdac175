"""Reads the user's source around a call, for what decides whether a rank gets to it."""

import ast
import os
import re
from collections.abc import Iterator
from itertools import takewhile
from types import UnionType

from ..outcomes.model import Frame, Stack
from ..outcomes.syntax import nodes_of

_LOOPS = (ast.For, ast.While)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_ABOUT_THE_RANK = re.compile(
    r"rank|global_zero|process_zero|process_index|is_main|main_process|master|gpu_id"
)
_NOT_DISTRIBUTED = re.compile(r"\S*rank\S* (!=|==|>) -1|\S*rank\S* (>=|<) 0")
_OF_THE_MODEL = re.compile(r"(lora|low|adapter|matrix)[_.]?rank|rank(ing|er)|rerank")


def own_frames(stack: Stack) -> Stack:
    """The project's. One that is installed cannot be told from a library that is not known here."""
    return tuple(f for f in stack if not f.is_installed) or tuple(f for f in stack if not f.in_library)


def apart(stack: Stack, other: Stack) -> Stack:
    """The project's frames of `stack`, from where it leaves `other`."""
    mine = own_frames(stack)
    pairs = zip(mine, own_frames(other), strict=False)
    return mine[len(list(takewhile(lambda pair: _line(pair[0]) == _line(pair[1]), pairs))) :]


def rank_conditions(stack: Stack, other: Stack) -> list[Frame]:
    """Those of the `conditions` that are about the rank."""
    return [frame for frame, test in conditions(stack, other).items() if _is_about_the_rank(test)]


def conditions(stack: Stack, other: Stack) -> dict[Frame, str]:
    """Each `if` that decides on this call, and not on the other, with its test."""
    shared = {_line(frame) for frame, _ in _conditions_in(other)}
    return {frame: test for frame, test in _conditions_in(apart(stack, other)) if _line(frame) not in shared}


def ways_past(stack: Stack) -> list[Frame]:
    """Each `continue` or `return` by which one turn of the innermost loop could miss this call."""
    found: list[Frame] = []
    for frame in reversed(own_frames(stack)):
        blocks = _blocks_around(frame)
        loop = next((block for block in reversed(blocks) if isinstance(block, _LOOPS)), None)
        scope = loop or next(iter(blocks), None)
        jumps = _jumps(scope, ast.Continue if loop else ast.Return) if scope else ()
        found += (_at(frame, jump) for jump in jumps if (jump.end_lineno or 0) < frame.line)
        if loop:
            break
    return found


def ways_out(stack: Stack, other: Stack) -> list[Frame] | None:
    """The `break`s of a loop that holds this call and ends before the other. None without such a loop.

    A rank that ran to the end of its script has no stack.
    """
    mine, theirs = apart(stack, other), apart(other, stack)
    if other and not _is_above(mine, theirs):
        return None
    loops = [
        (frame, block)
        for frame in mine
        for block in _blocks_around(frame)
        if isinstance(block, _LOOPS) and not (other and frame is mine[0] and _holds(block, theirs[0].line))
    ]
    found = [_at(frame, jump) for frame, loop in loops for jump in _jumps(loop, ast.Break | ast.Return)]
    return list(dict.fromkeys(found)) if loops else None


def comes_before(stack: Stack, other: Stack) -> bool:
    """Whether a rank must pass this call's line to get to the other's. In a loop, either may be first."""
    mine, theirs = apart(stack, other), apart(other, stack)
    if not _is_above(mine, theirs):
        return False
    blocks = _blocks_around(mine[0])
    if not blocks:  # the source cannot be read here
        return False
    shared = [block for block in blocks if _holds(block, theirs[0].line)]
    in_branches = bool(shared) and isinstance(shared[-1], ast.If) and _splits(shared[-1], mine[0], theirs[0])
    return not in_branches and not any(isinstance(block, _LOOPS) for block in shared)


def are_alternatives(stack: Stack, other: Stack) -> bool:
    """Whether a condition may pick one of the two calls, and skip the other."""
    mine, theirs = apart(stack, other), apart(other, stack)
    if not (mine and theirs):
        return False
    first, second = sorted((mine[0], theirs[0]), key=lambda frame: frame.line)
    is_either_or = any(
        _splits(each, first, second) if _holds(each, second.line) else _ends_in_a_jump(each)
        for each in _ifs_around(first)
    )
    return is_either_or or bool(conditions(stack, other) and conditions(other, stack))


def likeliest(jumps: list[Frame]) -> list[Frame]:
    """Those that depend on the rank, if any does."""
    return list(filter(_depends_on_the_rank, jumps)) or jumps


def _depends_on_the_rank(jump: Frame) -> bool:
    """Only the innermost `if` counts."""
    branchings = _ifs_around(jump)
    return bool(branchings) and _is_about_the_rank(ast.unparse(branchings[-1].test))


def _is_about_the_rank(test: str) -> bool:
    return bool(_ABOUT_THE_RANK.search(_OF_THE_MODEL.sub("", _NOT_DISTRIBUTED.sub("", test.lower()))))


def _is_above(mine: Stack, theirs: Stack) -> bool:
    return (
        bool(mine and theirs) and _function(mine[0]) == _function(theirs[0]) and mine[0].line < theirs[0].line
    )


def _splits(branching: ast.If, first: Frame, second: Frame) -> bool:
    return first.line <= (branching.body[-1].end_lineno or 0) < second.line


def _ends_in_a_jump(branching: ast.If) -> bool:
    return isinstance(branching.body[-1], ast.Return | ast.Continue)


def _conditions_in(stack: Stack) -> Iterator[tuple[Frame, str]]:
    """Innermost first: each `if` around a frame's line, and each earlier one that jumps past it."""
    for frame in reversed(own_frames(stack)):
        for block in reversed(_blocks_around(frame)):
            earlier = (
                each
                for each in ast.iter_child_nodes(block)
                if isinstance(each, ast.If) and (each.end_lineno or 0) < frame.line and _ends_in_a_jump(each)
            )
            for each in (*earlier, block):
                if isinstance(each, ast.If | ast.IfExp) and not _is_main_guard(each):
                    yield _at(frame, each), ast.unparse(each.test)


def _is_main_guard(branching: ast.If | ast.IfExp) -> bool:
    return ast.unparse(branching.test) in ("__name__ == '__main__'", "'__main__' == __name__")


def _ifs_around(frame: Frame) -> list[ast.If]:
    return [block for block in _blocks_around(frame) if isinstance(block, ast.If)]


def _blocks_around(frame: Frame) -> list[ast.stmt | ast.expr]:
    """Outermost first, starting with the frame's function unless it is a module's."""
    blocks = [
        node
        for node in nodes_of(frame.file)
        if isinstance(node, ast.stmt | ast.expr) and _holds(node, frame.line)
    ]
    functions = [place for place, block in enumerate(blocks) if isinstance(block, _FUNCTIONS[:2])]
    return blocks[max(functions, default=0) :]


def _jumps(scope: ast.AST, kind: type[ast.stmt] | UnionType) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, kind):
            yield child
        elif isinstance(child, _LOOPS):  # it has its own `break` and `continue`
            yield from (jump for jump in _jumps(child, ast.Return) if isinstance(jump, kind))
        elif not isinstance(child, _FUNCTIONS):
            yield from _jumps(child, kind)


def _holds(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _at(frame: Frame, node: ast.stmt | ast.expr) -> Frame:
    return Frame(frame.file, node.lineno, frame.function)


def _line(frame: Frame) -> tuple[str, int]:
    return os.path.basename(frame.file), frame.line


def _function(frame: Frame) -> tuple[str, str]:
    return os.path.basename(frame.file), frame.function
