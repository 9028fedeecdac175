"""What to run and how: the checked form of the CLI's and the fixture's options."""

import math
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..environments.gpus import gpu_shortage
from ..environments.interpreter import inspect_python
from ..errors import TooFewGPUs, UsageError, suggestion
from .calls import Call, prepare_call

LAUNCHERS = ("script", "env", "torchrun", "slurm")
BACKENDS = ("gloo", "nccl")
MOST_RANKS = 32
DEFAULT_TIMEOUT = 300.0

Target = str | os.PathLike[str] | Callable[..., object]


@dataclass(frozen=True)
class Job:
    program: tuple[str, ...]
    """What follows `python`, without the arguments: a script, or `-m` and a module."""
    args: tuple[str, ...]
    call: Call | None = field(repr=False)
    launcher: str
    nodes: tuple[int, ...] | None
    """None leaves the number of ranks to the script."""
    env: Mapping[str, str | None] = field(repr=False)
    timeout: float
    python: str
    cwd: Path
    packages: Mapping[str, str] = field(default_factory=dict)
    """The module of each package whose imported version is wanted, beyond the usual ones."""
    import_path: tuple[str, ...] = ()
    """Folders to import from, ahead of all others."""
    late_path: tuple[str, ...] = ()
    """Those of them that change from job to job, and so get a branch of their own in a warm server."""
    private_network: bool = False
    share_gpu: bool = False


def make_job(
    target: Target,
    *,
    launcher: str | None = None,
    nodes: Sequence[int] | None = None,
    ranks: int | None = None,
    env: Mapping[str, object] | None = None,
    timeout: float | None = None,
    backend: str | None = "gloo",
    share_gpu: bool = False,
    python: str | os.PathLike[str] | None = None,
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    cwd: str | os.PathLike[str] | None = None,
) -> Job:
    if backend is not None and backend not in BACKENDS:
        raise UsageError(f"unknown backend {backend!r}: {suggestion(backend, BACKENDS)}")
    if isinstance(args, str):
        raise UsageError(f"args must be a list, not the string {args!r}")
    folder = Path(cwd or os.getcwd()).absolute()
    if not folder.is_dir():
        raise UsageError(f"no folder at {folder}")
    interpreter = find_python(python)
    launcher, layout = _layout(launcher, nodes, ranks, for_function=callable(target))
    call = None
    if callable(target):
        # Under the script launcher the function makes its own ranks, as Trainer.fit does.
        call = prepare_call(
            target, args, kwargs or {}, None if launcher == "script" else backend, interpreter
        )
        program, args = call.program, ()
    elif backend == "nccl" or kwargs:
        raise UsageError(f"{'kwargs' if kwargs else 'backend'} is for functions: a script takes only args")
    else:
        program = _program(os.fspath(target), folder, interpreter)
    gpus = 1 if share_gpu else sum(layout or [1]) if backend == "nccl" else 0
    if shortage := gpu_shortage(gpus):
        raise TooFewGPUs(f"the job {shortage}")
    return Job(
        program=program,
        args=tuple(map(_command_text, args)),
        call=call,
        launcher=launcher,
        nodes=layout,
        env=_variables(env or {}),
        timeout=_seconds(timeout),
        python=interpreter,
        cwd=folder,
        share_gpu=share_gpu,
    )


def find_python(python: str | os.PathLike[str] | None) -> str:
    found = shutil.which(python) if python else sys.executable
    if not found:
        raise UsageError(f"no Python interpreter at {python}")
    found = os.path.abspath(found)  # not resolved: a virtual environment is known by its link
    return found if found == sys.executable else inspect_python(found).python


def _layout(
    launcher: str | None, nodes: Sequence[int] | None, ranks: int | None, for_function: bool
) -> tuple[str, tuple[int, ...] | None]:
    if ranks is not None and nodes is not None:
        raise UsageError("give ranks or nodes, not both")
    launcher = launcher or ("env" if ranks is not None or for_function else "script")
    if launcher not in LAUNCHERS:
        raise UsageError(f"unknown launcher {launcher!r}: {suggestion(launcher, LAUNCHERS)}")
    if ranks is None and nodes is None:
        return launcher, None if launcher == "script" else (2,)
    counts: Any = [ranks] if nodes is None else nodes
    if not (isinstance(counts, Sequence) and counts and all(type(n) is int and n > 0 for n in counts)):
        raise UsageError(f"bad layout {counts!r}: each node needs a whole number of processes, 1 or more")
    if sum(counts) > MOST_RANKS:
        raise UsageError(f"{sum(counts)} ranks are too many for one machine: the limit is {MOST_RANKS}")
    return launcher, tuple(counts)


def _program(target: str, folder: Path, python: str) -> tuple[str, ...]:
    if target.startswith("-m "):
        module = target[3:].strip()
        if not all(part.isidentifier() for part in module.split(".")):
            raise UsageError(f"{module!r} is not a module name")
        return ("-m", module)
    if (folder / target).is_file():
        return (f"./{target}" if target.startswith("-") else target,)
    if console_script := find_console_script(target, python):
        return (console_script,)
    raise UsageError(f"no script at {target}")


def find_console_script(name: str, python: str) -> str | None:
    path = Path(python).parent / name
    if os.sep in name or not path.is_file():
        return None
    with path.open("rb") as file:
        return str(path) if file.read(2) == b"#!" else None


def _variables(env: Mapping[str, object]) -> dict[str, str | None]:
    for name in env:
        if not name or "=" in _command_text(name):
            raise UsageError(f"{name!r} is not the name of an environment variable")
    return {name: None if value is None else _command_text(value) for name, value in env.items()}


def _command_text(value: object) -> str:
    if "\0" in str(value):
        raise UsageError("an argument or variable holds a NUL character")
    return str(value)


def _seconds(timeout: float | None) -> float:
    if timeout is None:
        return DEFAULT_TIMEOUT
    if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise UsageError(f"bad timeout {timeout!r}: give a number of seconds above 0")
    return timeout
