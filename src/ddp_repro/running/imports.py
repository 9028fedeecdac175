"""Which installed distributions a job's own source imports: another Python needs them installed afresh."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..environments.interpreter import Interpreter
from ..launching.job import Job


def imported_distributions(job: Job, interpreter: Interpreter) -> set[str]:
    script = job.call.file if job.call else job.cwd / job.program[0]
    folders = [job.cwd if job.program[0] == "-m" else script.parent, *interpreter.source_folders()]
    folders += map(Path, job.call.import_path if job.call else ())
    is_module = job.program[0] == "-m" and not job.call
    names = [f"{job.program[1]}.__main__"] if is_module else list(_imports(script))
    seen: set[Path] = set()
    for name in names:
        for file in (file for folder in folders for file in _files_run_by(name.split("."), folder)):
            # A package's modules reach each other by relative imports, so all of them count.
            files = set(file.parent.rglob("*.py") if file.name == "__init__.py" else [file]) - seen
            seen |= files
            names += (imported for each in files for imported in _imports(each))
    tops = {name.partition(".")[0] for name in names}
    installed = interpreter.distributions.values()
    return {each.name for each in installed if not each.editable_folder and tops.intersection(each.modules)}


def _files_run_by(parts: Sequence[str], folder: Path) -> Iterator[Path]:
    for part in parts:
        folder /= part
        if (folder / "__init__.py").is_file():
            yield folder / "__init__.py"
        elif folder.with_suffix(".py").is_file():
            yield folder.with_suffix(".py")
            return


def _imports(file: Path) -> Iterator[str]:
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
