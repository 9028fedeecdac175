"""Finds the libraries that a warm server may import ahead of a job.

Those are the ones that the job is certain to import before it does anything that could change how they
load, such as setting OMP_NUM_THREADS. Reading stops at the first such statement.
"""

import ast
import pickle
import pickletools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import decode_source
from pathlib import Path

from .calls import Call
from .harmless import Scope
from .job import Job
from .sources import Sources, is_package, packages_around, parse

NEED_TORCH = {"torch", "torchmetrics", "lightning", "pytorch_lightning", "lightning_fabric"}
_PRELOADED = NEED_TORCH | {"pytest", "hypothesis"}
_HARNESS = {"_pytest", "ddp_inrank", "ddp_repro"}
_HARMLESS = sys.stdlib_module_names | _HARNESS | {
    "PIL", "click", "einops", "hydra", "jsonargparse", "matplotlib", "numpy", "omegaconf",
    "packaging", "pandas", "psutil", "rich", "scipy", "torchaudio", "torchvision", "tqdm",
    "typing_extensions", "yaml",
}  # fmt: skip
# Python calls these of a class or a module although no statement shows a call.
_CALLED_UNSEEN = ("__init_subclass__", "__class_getitem__")


class _CannotLookFurther(Exception):
    pass


def preloadable(job: Job, env: Mapping[str, str]) -> list[str] | None:
    """The libraries to import after torch, or None if not even torch can be imported ahead."""
    sources = Sources(job, env)
    reader = _Reader(sources, env)
    try:
        if job.call:
            reader.read_call(job.call)
        elif sources.script:
            decode_source(sources.script.read_bytes())  # `python` checks even the comments of a script
            reader.read_file(sources.script)
        else:
            reader.read_import(f"{job.program[1]}.__main__")
    except (_CannotLookFurther, OSError, SyntaxError, ValueError, RecursionError):
        pass
    return sorted(reader.found - {"torch"}) if reader.found & NEED_TORCH else None


@dataclass(frozen=True)
class _Place:
    file: Path
    scope: Scope
    is_certain: bool
    """False in a branch that may not run. It must be harmless too, but its imports are not preloaded."""


class _Reader:
    def __init__(self, sources: Sources, env: Mapping[str, str]) -> None:
        self.found: set[str] = set()
        self._sources = sources
        self._env = env
        self._conftests: list[Path] = []
        self._scopes: dict[tuple[Path, bool], Scope] = {}

    def read_call(self, call: Call) -> None:
        """Follows `calling/call.py`: conftests, the module, the arguments, the group, the function."""
        if call.uses_pytest:  # for assertion detail, whatever the file imports
            self.found.add("pytest")
        payload = pickle.loads(call.payload)
        self._conftests = [Path(file) for _, file in payload["conftests"]]
        for file in (*self._conftests, call.file):
            for package in packages_around(file):
                self.read_file(package)
            scope = self.read_file(file)
        if not self.found & NEED_TORCH:
            for module in set(_modules_named_in(payload["call"])) - {payload["module"]}:
                if module in payload["loaded_by_path"]:
                    self.read_file(Path(payload["loaded_by_path"][module]))
                else:
                    self.read_import(module)
        if payload["backend"]:
            self.found.add("torch")
        definitions = {getattr(node, "name", None): node for node in parse(call.file.read_bytes()).body}
        if isinstance(function := definitions.get(call.name), ast.FunctionDef):
            place = _Place(call.file, Scope(scope), is_certain=True)
            for argument in ast.walk(function.args):
                if isinstance(argument, ast.arg):
                    place.scope.bind(argument.arg, None)
            self._read(function.body, place)

    def read_file(self, file: Path, is_certain: bool = True) -> Scope:
        _require(file.suffix not in (".so", ".pyc"))
        if (file, is_certain) not in self._scopes:
            scope = self._scopes[file, is_certain] = Scope()
            body = parse(file.read_bytes()).body
            _require(not any(getattr(node, "name", None) == "__getattr__" for node in body))
            self._read(body, _Place(file, scope, is_certain))
        return self._scopes[file, is_certain]

    def read_import(self, name: str, is_certain: bool = True, package: Path | None = None) -> bool:
        """Returns whether that is a known library."""
        top = name.partition(".")[0]
        if package:
            folders: Sequence[Path] = [package]
        elif top in _PRELOADED:
            if is_certain:
                self.found.add(top)
            return True
        elif top in _HARMLESS:
            # The job may have a module of its own by that name.
            folders = [] if top in _HARNESS else self._sources.own_folders
        else:
            folders = self._sources.folders
        files = list(self._sources.files(name, folders))
        is_library = not (files or package)
        _require(not is_library or top in _HARMLESS)
        # A package's `__all__` may name further modules.
        _require(not (name.endswith("*") and files and is_package(files[-1])))
        for file in files:
            self.read_file(file, is_certain)
        return is_library

    def _read(self, statements: Sequence[ast.stmt], place: _Place) -> None:
        scope, perhaps = place.scope, replace(place, is_certain=False)
        for node in statements:
            match node:
                case ast.Import() | ast.ImportFrom():
                    self._read_imports(node, place)
                case ast.Try(body, handlers, orelse, finalbody):
                    # Any statement may be the one that raises, and so skips the rest.
                    self._read(body[:1], place)
                    self._read(body[1:], perhaps)
                    for handler in handlers:
                        _require(handler.type is None or scope.can_evaluate(handler.type))
                        self._read(handler.body, perhaps)
                    self._read(orelse, perhaps)
                    self._read(finalbody, place)
                case ast.If(test, _, orelse) if scope.origin(test) == "typing.TYPE_CHECKING":
                    self._read(orelse, place)
                case ast.If(test, body, orelse):
                    _require(scope.can_evaluate(test))
                    self._read([*body, *orelse], perhaps)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    _require(
                        node.name not in _CALLED_UNSEEN and all(map(scope.can_decorate, node.decorator_list))
                    )
                    _require(all(map(scope.can_evaluate, filter(None, [node.args, node.returns]))))
                    scope.bind(node.name, None)
                case ast.ClassDef():
                    self._read_class(node, place)
                case ast.Assign() | ast.Expr() if scope.sets_variable_as_it_is(node, self._env):
                    pass
                case ast.Expr() if place.file in self._conftests and scope.extends_path(node):
                    pass  # pytest has run it already, and ranks start with pytest's path
                case ast.Assign() | ast.AnnAssign() | ast.Expr() | ast.Pass() | ast.Raise():
                    _require(scope.can_evaluate(node) and not _binds_unseen_call(node))
                case _:
                    raise _CannotLookFurther

    def _read_imports(self, node: ast.Import | ast.ImportFrom, place: _Place) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name, package = alias.name, None
                origin = name if alias.asname else name.partition(".")[0]
                bound = alias.asname or origin
            else:
                _require(node.level <= len(place.file.parents))
                package = place.file.parents[node.level - 1] if node.level else None
                name = origin = ".".join(filter(None, [node.module, alias.name]))
                bound = alias.asname or alias.name
            is_library = self.read_import(name, place.is_certain, package)
            place.scope.bind(bound, origin if is_library else None, place.is_certain)

    def _read_class(self, node: ast.ClassDef, place: _Place) -> None:
        scope = place.scope
        _require(
            all(map(scope.can_decorate, node.decorator_list)) and all(map(scope.can_evaluate, node.bases))
        )
        _require(all(scope.origin(keyword.value) == "abc.ABCMeta" for keyword in node.keywords))
        # An enumeration calls its own methods as it is defined.
        if any((scope.origin(base) or "").startswith("enum.") for base in node.bases):
            _require(not any(isinstance(statement, ast.FunctionDef) for statement in node.body))
        self._read(node.body, replace(place, scope=Scope(scope)))
        scope.bind(node.name, None)


def _require(condition: bool) -> None:
    if not condition:
        raise _CannotLookFurther


def _binds_unseen_call(node: ast.stmt) -> bool:
    targets = node.targets if isinstance(node, ast.Assign) else []
    return any(getattr(target, "id", None) in (*_CALLED_UNSEEN, "__getattr__") for target in targets)


def _modules_named_in(pickled: bytes) -> Iterator[str]:
    """Those that unpickling imports: a global follows the names of its module and of itself."""
    memo: list[object] = []
    module: object = None
    name: object = None
    for opcode, value, _ in pickletools.genops(pickled):
        if opcode.name == "MEMOIZE":
            memo.append(name)
        elif opcode.name != "FRAME":
            if opcode.name == "STACK_GLOBAL":
                yield str(module)
            module, name = name, memo[int(value or 0)] if opcode.name.endswith("BINGET") else value
