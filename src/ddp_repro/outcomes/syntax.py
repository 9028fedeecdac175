"""The syntax tree of a file that a stack names."""

import ast
import linecache
from functools import lru_cache


def nodes_of(file: str) -> list[ast.AST]:
    """Each before those inside it. Empty if the file cannot be read here."""
    linecache.checkcache(file)
    return _nodes("".join(linecache.getlines(file)))


@lru_cache(maxsize=16)
def _nodes(source: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # written for a newer Python
        return []
