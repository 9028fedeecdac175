"""Finds the libraries that a warm server may import ahead of a job.

Those are the ones that the job imports before it does anything that could change how they load, such
as setting OMP_NUM_THREADS. Reading stops at the first such statement.
"""

import ast
import functools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .job import Job

_NEED_TORCH = {"torch", "torchmetrics", "lightning", "pytorch_lightning", "lightning_fabric"}
_PRELOADED = _NEED_TORCH | {"pytest", "hypothesis"}
_HARMLESS = sys.stdlib_module_names | {
    "PIL", "click", "ddp_repro", "einops", "hydra", "jsonargparse", "matplotlib", "numpy", "omegaconf",
    "packaging", "pandas", "psutil", "rich", "scipy", "torchaudio", "torchvision", "tqdm",
    "typing_extensions", "yaml",
}  # fmt: skip


class _CannotLookFurther(Exception):
    pass


def preloadable(job: Job, env: Mapping[str, str]) -> list[str] | None:
    """The libraries to import after torch, or None if not even torch can be imported ahead."""
    folders = [job.cwd / entry for entry in env["PYTHONPATH"].split(os.pathsep)]
    if job.python == sys.executable:
        folders += map(Path, sys.path)
    found: list[str] = []
    try:
        if job.call:
            found += ["pytest"] * job.call.uses_pytest  # for assertion detail, whatever the file imports
            reader = _Reader(folders, found)
            reader.read_file(job.call.file)
            found.append("torch")
            reader.read_function(job.call.file, job.call.name.rpartition(".")[2])
        elif job.program[0] == "-m":
            _Reader([job.cwd, *folders], found).read_import(f"{job.program[1]}.__main__")
        else:
            script = (job.cwd / job.program[0]).resolve()
            _Reader([script.parent, *folders], found).read_file(script)
    except (_CannotLookFurther, OSError, SyntaxError, ValueError, RecursionError):
        pass
    return sorted(set(found) - {"torch"}) if _NEED_TORCH.intersection(found) else None


class _Reader:
    def __init__(self, folders: Sequence[Path], found: list[str]) -> None:
        self.folders = folders
        self.found = found
        self.seen: set[Path] = set()

    def read_file(self, file: Path) -> None:
        if file not in self.seen:
            self.seen.add(file)
            self._read(_parse(file.read_bytes()).body, file)

    def read_function(self, file: Path, name: str) -> None:
        for node in _parse(file.read_bytes()).body:
            if isinstance(node, ast.FunctionDef) and node.name == name:
                self._read(node.body, file)

    def read_import(self, name: str, folders: Sequence[Path] | None = None) -> None:
        parts = name.split(".")
        if folders is None and parts[0] in _PRELOADED:
            self.found.append(parts[0])
        elif folders is not None or parts[0] not in _HARMLESS:
            candidates = (list(files_run_by(parts, folder)) for folder in folders or self.folders)
            files = next(filter(None, candidates), [])
            if not files and folders is None:
                raise _CannotLookFurther
            for file in files:
                self.read_file(file)

    def _read(self, statements: Sequence[ast.stmt], file: Path) -> None:
        for node in statements:
            match node:
                case ast.Import():
                    for alias in node.names:
                        self.read_import(alias.name)
                case ast.ImportFrom():
                    package = [file.parents[node.level - 1]] if node.level else None
                    for alias in node.names:
                        self.read_import(".".join(filter(None, [node.module, alias.name])), package)
                case ast.Try():
                    self._read(node.body, file)
                case ast.If() if ast.unparse(node.test).endswith("TYPE_CHECKING") and not node.orelse:
                    pass
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Expr(ast.Constant()):
                    pass
                case ast.Assign() | ast.AnnAssign() if _is_plain_assignment(node):
                    pass
                case _:
                    raise _CannotLookFurther


def files_run_by(parts: Sequence[str], folder: Path) -> Iterator[Path]:
    for part in parts:
        folder /= part
        if (folder / "__init__.py").is_file():
            yield folder / "__init__.py"
        elif folder.with_suffix(".py").is_file():
            yield folder.with_suffix(".py")
            return


def _is_plain_assignment(statement: ast.Assign | ast.AnnAssign) -> bool:
    """Binds names, and calls nothing that could reach the job's own code or its environment."""
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    calls = [ast.unparse(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return all(isinstance(target, ast.Name) for target in targets) and all(
        call.startswith(("pytest.mark.", "logging.getLogger", "Path", "textwrap.")) for call in calls
    )


@functools.lru_cache(maxsize=256)
def _parse(source: bytes) -> ast.Module:
    return ast.parse(source)
