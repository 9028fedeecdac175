"""One version of the job on its way to a short script."""

import ast
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..errors import UsageError
from ..running.options import JobOptions
from .references import with_references
from .scopes import Scopes, is_read
from .syntax import Edit, dotted, head_of, mark_of, marks_in, parents_in, rewritten, statements_in
from .tidying import tidied, unused_names

MARKS_PER_FILE = 10**7


@dataclass(frozen=True)
class Anchors:
    """Marks of the statements that passes must spare."""

    required: frozenset[int] = frozenset()
    """Those of the fault. A program without one of them cannot have it."""
    frozen: frozenset[int] = frozenset()
    """A check of the job's own and its conditions, which any change would make another check."""
    tested: frozenset[int] = frozenset()
    """Those that compute what such a check tests. They may move, but must compute the same."""
    callers: frozenset[int] = frozenset()
    """Those through which the job gets to the fault."""


@dataclass(frozen=True, eq=False)
class Program:
    entry: Path
    trees: Mapping[Path, ast.Module]
    options: JobOptions
    modules: Mapping[str, Path] = field(default_factory=dict)
    """The files by the names under which they are imported."""
    anchors: Anchors = field(default_factory=Anchors)
    likely_imports: tuple[str, ...] = ()
    is_alone: bool = False
    """Whether it runs in an empty folder, and not in the project's."""

    @cached_property
    def texts(self) -> dict[Path, str]:
        return {path: f"{ast.unparse(tree)}\n" for path, tree in self.trees.items()}

    @cached_property
    def key(self) -> tuple[object, ...]:
        """Equal for two programs that would run alike."""
        return *self.texts.items(), repr(vars(self.options)), self.likely_imports, self.is_alone

    @property
    def can_be_written(self) -> bool:
        try:
            return bool(self.texts)
        except ValueError:  # before Python 3.12, the fields of an f-string can hold no backslash
            return False

    @property
    def lines(self) -> int:
        return sum(bool(line) for text in self.texts.values() for line in text.splitlines())

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return parents_in(self.trees.values())

    @cached_property
    def scopes(self) -> dict[Path, Scopes]:
        return {path: Scopes(tree) for path, tree in self.trees.items()}

    @cached_property
    def unused(self) -> set[str]:
        return unused_names(self.trees.values())

    def nodes(self) -> Iterator[ast.AST]:
        """Those that a pass may change, statement by statement."""
        for tree in self.trees.values():
            for statement in statements_in(tree):
                yield from (node for node in head_of(statement) if mark_of(node) not in self.anchors.frozen)

    def free_nodes(self) -> Iterator[ast.AST]:
        """Those that a pass may also give another meaning."""
        return (node for node in self.nodes() if mark_of(node) not in self.anchors.tested)

    def edited(self, edit: Edit) -> "Program":
        """Without what only the removed code used."""
        trees = {
            path: with_references(rewritten(tree, edit), self._names_of(path), self.modules)
            for path, tree in self.trees.items()
        }
        return replace(self, trees=tidied(trees, self.unused, self.anchors.required))

    def with_options(self, **options: object) -> "Program":
        return replace(self, options=replace(self.options, **options))  # type: ignore[arg-type]

    def is_doomed(self, before: "Program") -> bool:
        """Whether it is plain without a run that an edit took too much."""
        if self.anchors.required - {mark for tree in self.trees.values() for mark in marks_in(tree)}:
            return True
        if self._undefined - before._undefined:
            return True
        (read, _), (_, once_written) = self._own_attributes, before._own_attributes
        needed = {name for _, name in read & once_written}
        attributes = (node for node in self.parents if isinstance(node, ast.Attribute))
        if needed - {node.attr for node in attributes if not is_read(node)}:
            return True
        try:
            with _quietly():
                for text in self.texts.values():
                    compile(text, "", "exec", dont_inherit=True)
        except SyntaxError:
            return True
        return False

    @cached_property
    def _undefined(self) -> set[str]:
        return {name for scopes in self.scopes.values() for name in scopes.undefined()}

    @cached_property
    def _own_attributes(self) -> tuple[set[tuple[str, str]], set[tuple[str, str]]]:
        """Those of `self` that are read, and those that are written.

        Each with its class: what one class sets, another may have as a method or from a library.
        """
        read, written = set[tuple[str, str]](), set[tuple[str, str]]()
        for owner in (node for node in self.parents if isinstance(node, ast.ClassDef)):
            for node in ast.walk(owner):
                if isinstance(node, ast.Attribute) and dotted(node.value) == "self":
                    (read if is_read(node) else written).add((owner.name, node.attr))
        return read, written

    def _names_of(self, path: Path) -> set[str]:
        as_main = {"__main__", "__mp_main__"} if path == self.entry else set()
        return {name for name, file in self.modules.items() if file == path} | as_main


def parsed(source: str | bytes, path: Path) -> ast.Module:
    try:
        with _quietly():
            return ast.parse(source, path)
    except SyntaxError as error:
        raise UsageError(f"cannot read {path}, line {error.lineno}: {error.msg}") from None


def marked(source: bytes, path: Path, number: int) -> ast.Module:
    """Each node gets the mark of its statement, which no other file's `number` gives."""
    tree = parsed(source, path)
    for statement in statements_in(tree):
        mark = number * MARKS_PER_FILE + statement.lineno
        for node in head_of(statement):
            vars(node)["lineno"] = mark
    return tree


def marks_by_line(tree: ast.Module, text: str | bytes) -> dict[int, set[int]]:
    """`text` has the tree's statements in any layout, but for imports, which may have been sorted."""
    written, known = (
        [each for each in statements_in(root) if not isinstance(each, ast.Import | ast.ImportFrom)]
        for root in (parsed(text, Path("the script")), tree)
    )
    lines: dict[int, set[int]] = {}
    for place, statement in zip(written, known, strict=True):
        is_compound = next(statements_in(place), None) is not None
        nodes = [node for node in head_of(place) if mark_of(node)]
        last = max(node.end_lineno if node is not place or not is_compound else 0 for node in nodes)  # type: ignore[attr-defined]
        for line in range(min(map(mark_of, nodes)), max(last, place.lineno) + 1):
            lines.setdefault(line, set()).update(map(mark_of, head_of(statement)))
    return lines


@contextmanager
def _quietly() -> Iterator[None]:
    """Python warns of an odd escape in the user's code each time that it reads one."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
