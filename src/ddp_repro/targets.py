"""Runs what a command line names: a user's own program, or a bug with its verdict."""

import tempfile
from pathlib import Path
from typing import Any

from .catalogue.index import bug_ids, find_bug
from .catalogue.record import Bug, has_record, read_bug
from .catalogue.trial import Trial
from .catalogue.verdict import Verdict
from .errors import UsageError
from .launching.job import find_console_script, find_python, make_job
from .outcomes.model import Outcome
from .run import run

_LAUNCH_OPTIONS = {"launcher", "nodes", "ranks", "env", "args"}


def run_target(target: str, options: dict[str, Any]) -> tuple[Outcome, Verdict | None]:
    python = find_python(options.get("python"))
    if bug := _bug(target, python):
        return _run_bug(bug, python, dict(options))
    if "case" in options:
        raise UsageError(f"--case is for bugs, and {target} has no record")
    return run(make_job(target, **options)), None


def _bug(target: str, python: str) -> Bug | None:
    if Path(target).is_file():
        return read_bug(Path(target)) if has_record(Path(target)) else None
    if target in bug_ids() or (target.isidentifier() and not find_console_script(target, python)):
        return find_bug(target)
    return None


def _run_bug(bug: Bug, python: str, options: dict[str, Any]) -> tuple[Outcome, Verdict | None]:
    args = options.pop("args", [])
    trial = Trial(
        bug,
        options.pop("case", bug.case_names[0]),
        gpu=options.pop("backend", None) == "nccl" or "--gpu" in args,
        workaround="--workaround" in args,
    )
    if obstacle := trial.obstacle(python):
        raise UsageError(f"{bug.id} cannot run here: it {obstacle}")
    recorded = trial.cases[0].launch
    if others := [arg for arg in args if arg not in ("--gpu", "--workaround")]:
        options["args"] = [*recorded.args, *others]
    if "env" in options:
        options["env"] = {**recorded.env, **options["env"]}
    with tempfile.TemporaryDirectory(prefix="ddp-repro-") as scratch:
        outcome = run(trial.job(Path(scratch), **options))
    # The record speaks only of its own launch.
    return outcome, None if _LAUNCH_OPTIONS & options.keys() else trial.judge(outcome)
