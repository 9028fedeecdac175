"""Which installed distributions a job's own source imports: another Python needs them installed afresh."""

from contextlib import suppress
from pathlib import Path

from ..environments.interpreter import Interpreter
from ..launching.job import Job
from ..launching.sources import Sources, imports_in, parse

# Each with the word in an import or an argument that asks for it. TensorBoard is the default logger.
_IMPORTED_BY_LIGHTNING = {
    "tensorboard": "",
    "tensorboardX": "",
    "wandb": "wandb",
    "mlflow": "mlflow",
    "rich": "rich",
    **dict.fromkeys(("jsonargparse", "docstring_parser", "typeshed_client"), "cli"),
}


def imported_distributions(job: Job, interpreter: Interpreter) -> set[str]:
    sources = Sources(job, {"PYTHONPATH": ""})
    script = job.call.file if job.call else job.cwd / job.program[0]
    folders = [job.cwd if job.program[0] == "-m" else script.parent, *interpreter.source_folders()]
    folders.append(job.cwd)  # a script in `src/` often puts the project's root on the path
    folders += map(Path, job.call.import_path if job.call else ())
    is_module = job.program[0] == "-m" and not job.call
    names = [f"{job.program[1]}.__main__"] if is_module else _imports(script)
    seen: set[Path] = set()
    for name in names:
        for file in (file for folder in folders for file in sources.files(name, [folder])):
            # A package's modules reach each other by relative imports, so all of them count.
            files = set(file.parent.rglob("*.py") if file.name == "__init__.py" else [file]) - seen
            seen |= files
            names += (imported for each in files for imported in _imports(each))
    tops = {name.partition(".")[0] for name in names}
    tops |= {f"{top}_plugins" for top in tops}  # as Hydra finds its own
    asked_of_lightning = " ".join(name.lower() for name in names if "lightning" in name.partition(".")[0])
    if asked_of_lightning:
        words = " ".join([asked_of_lightning, *job.args]).lower()
        tops.update(module for module, cue in _IMPORTED_BY_LIGHTNING.items() if cue in words)
    installed = interpreter.distributions.values()
    return {each.name for each in installed if not each.editable_folder and tops.intersection(each.modules)}


def _imports(file: Path) -> list[str]:
    with suppress(OSError, SyntaxError, ValueError):
        return [name for name, dots in imports_in(parse(file.read_bytes())) if not dots]
    return []
