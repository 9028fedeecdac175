"""Keeps the user's data, secrets and paths out of the script."""

import ast
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ..outcomes.secrets import Secrets
from .program import Program
from .references import reference
from .syntax import Edit, rewritten

_CONFIGURATION = re.compile(
    r"\.(ya?ml|toml|ini|cfg|gin)$|(conf|param|setting|arg|option)[^/]*(/[^/]*)?\.json$"
)
_HOME = re.compile(r"(?<![\w.~-])(/[\w.-]+)*?/(home\d*|Users)/[^/\s'\"]+")
_NUMBER = re.compile(r"\d[\d_]*\.?\d*(?:[eE][-+]?\d+)?|\.\d+")
# A name and its value, in the forms that `Secrets` does not look for in a text.
_DEFAULTS = (
    r"\b(\w+): [\w.|\[\] ]+= ?'([^\s']+)'",
    r"(?:getenv|get|setdefault)\('(\w+)', (?:default=)?'([^\s']+)'",
    r"'(--[\w.-]+)',.*?\bdefault='([^\s']+)'",
)
_SETTING = re.compile(r"""^[ \t-]*([\w.-]+)[ \t]*[:=][ \t]*['"]?([^\s'"]+)""", re.MULTILINE)
_HOLD_NO_CALL = ("JoinedStr", "TemplateStr", "MatchValue", "MatchMapping")
_COMMON_WORDS = "cpu cuda:0 gloo nccl fit validate test predict inf nan"
_LONGEST_SHAPE, _LARGEST_SIZE = 4, 99_999
STAND_IN = "x"


def is_configuration(path: Path) -> bool:
    return bool(_CONFIGURATION.search(str(path)))


class Privacy:
    """A value that a run showed may be written down only if the code or its configuration had it already."""

    def __init__(
        self,
        code: Iterable[str],
        configurations: Sequence[str],
        command: Sequence[str],
        env: dict[str, str],
        folder: Path,
    ):
        self._known = "\n".join([*code, *configurations, *command, _COMMON_WORDS])
        self._numbers = set[float]()
        for number in set(_NUMBER.findall(self._known)):
            with suppress(ValueError):
                self._numbers.add(float(number))
        self._folder = folder
        self._secrets = Secrets([*os.environ.items(), *env.items()], command)
        self._secrets.hide(self._known)  # which teaches it those that stand there
        named = [pair for pattern in _DEFAULTS for pair in re.findall(pattern, self._known)]
        named += _SETTING.findall("\n".join(configurations))
        self._secrets.hide("\n".join(f"{name}='{value}'" for name, value in named))
        self._home = re.compile(rf"(?<![\w.~-]){re.escape(os.path.expanduser('~').rstrip('/') or '/root')}\b")

    def is_public(self, value: ast.AST) -> bool:
        return not self._stand_ins(value)

    def cleared(self, value: ast.AST) -> ast.AST:
        """With relative paths, and a stand-in for each constant that may have come from the data."""
        paths: Edit = {
            node: ast.Constant(os.path.relpath(node.value, self._folder))
            for node in ast.walk(value)
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and self._is_inside(node.value)
        }
        return rewritten(value, {**self._stand_ins(value), **paths})

    def hidden(self, text: str) -> str:
        return _HOME.sub("~", self._home.sub("~", self._secrets.hide(text)))

    def without_private_texts(self, program: Program) -> Program:
        edit: Edit = {}
        for node in program.parents:
            if isinstance(node, ast.Constant) and isinstance(text := node.value, str | bytes):
                old = os.fsdecode(text)
                if (new := self.hidden(old)) != old:
                    edit[node] = plain = ast.Constant(new if isinstance(text, str) else os.fsencode(new))
                    if new.startswith("~") and type(program.parents[node]).__name__ not in _HOLD_NO_CALL:
                        edit[node] = ast.Call(reference("os.path.expanduser"), [plain], [])
        return program.edited(edit) if edit else program

    def _is_inside(self, text: str) -> bool:
        """Not a path that the run made up, such as one with the time in it."""
        return os.path.isabs(text) and Path(text).is_relative_to(self._folder) and os.path.exists(text)

    def _stand_ins(self, value: ast.AST) -> Edit:
        edit: Edit = {}
        names = {each for node in ast.walk(value) if _is_reference(node) for each in ast.walk(node)}
        for node in ast.walk(value):
            match node:
                case ast.Constant(str(text)) if node not in names and not self._is_inside(text):
                    if text not in self._known or self._secrets.hide(text) != text:
                        edit[node] = ast.Constant(STAND_IN)
                case ast.Constant(float(number)) if number not in self._numbers:
                    edit[node] = ast.Constant(0.5)
                case ast.Constant(int(number)) if number > _LARGEST_SIZE and number not in self._numbers:
                    edit[node] = ast.Constant(1)  # it may be somebody's number
                case ast.List(items) | ast.Tuple(items) if len(items) > _LONGEST_SHAPE:
                    for item in items:
                        if isinstance(item, ast.Constant) and type(item.value) is int:
                            edit.update({} if item.value in self._numbers else {item: ast.Constant(1)})
        return edit


def _is_reference(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == "__ref__"
