"""What a caller names, a program of their own or a known bug, and the jobs that run it on any versions."""

import functools
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
from packaging.version import Version

from .catalogue.index import MATRIX, bug_ids, find_bug
from .catalogue.record import Bug, has_record, read_bug
from .catalogue.trial import Trial
from .catalogue.verdict import Verdict
from .environments import cache
from .environments.imports import imported_distributions
from .environments.install import create
from .environments.interpreter import Interpreter, inspect_python
from .environments.matrix import read_matrix
from .environments.provision import Provision, find_pins, provide
from .environments.releases import Release
from .errors import Unavailable, UsageError
from .launching.job import Job, Target, find_console_script, find_python, make_job
from .outcomes.model import Cause, Outcome

_LAUNCH_OPTIONS = {"launcher", "nodes", "ranks", "env", "args"}
_FORMS = ("--gpu", "--workaround")


@dataclass(frozen=True)
class Subject:
    target: Target
    options: dict[str, Any] = field(repr=False)
    """Those of `make_job`."""
    pins: Sequence[Release] = ()
    trial: Trial | None = None

    @functools.cached_property
    def interpreter(self) -> Interpreter:
        return inspect_python(find_python(self.options.get("python")))

    def provide(self, more: Sequence[Release] = ()) -> Provision:
        pins = list({pin.name: pin for pin in (*self.pins, *more)}.values())
        if self.trial and (own := _own_environment(pins)):
            return Provision(self.interpreter, own, tuple(pins))
        needs = self.trial.needs.items() if self.trial else ()
        also = [f"{name}{versions}" for name, versions in needs if name not in (pin.name for pin in pins)]
        return provide(pins, self.interpreter, lambda: self._imported, also)

    def provide_on(self, host: Provision, release: Release) -> Provision:
        """One release among the companions that another had, as far as its own requirements allow."""
        if self.trial and _own_environment([release]):
            raise Unavailable("it installs only by its own recipe")
        companions = host.base.with_ahead(host.path)
        crossed = provide([*self.pins, release], companions, lambda: self._imported)
        if crossed.base is not companions:
            raise Unavailable(f"it needs Python {crossed.base.minor_version}")
        return replace(crossed, original=host.original, base=host.base, path=(*crossed.path, *host.path))

    def provide_for_one_run(self) -> Provision | None:
        """With no second try to fall back on, installed extras that are too old are replaced at once."""
        if not self.pins:
            return None
        provision = self.provide()
        return provision.meeting([need.requirement for need in provision.needs if not need.too_new])

    def job(self, provision: Provision | None, cwd: Path | None = None, target: Target | None = None) -> Job:
        options = {**self.options, **({"python": provision.base.python} if provision else {})}
        if self.trial:
            if obstacle := self.trial.obstacle(provision.interpreter if provision else self.interpreter):
                raise Unavailable(f"{self.trial.bug.id} cannot run here: it {obstacle}")
            job = self.trial.job(cwd or Path.cwd(), **options)
        else:
            job = make_job(target or self.target, **{**options, **({"cwd": cwd} if cwd else {})})
        return provision.applied_to(job) if provision else job

    def check_options(self) -> None:
        """Before anything is installed."""
        self._plain_job  # noqa: B018

    def verdict(self, outcome: Outcome) -> Verdict | None:
        """A record speaks only of its own launch."""
        return self.trial.judge(outcome) if self.trial and not _LAUNCH_OPTIONS & self.options.keys() else None

    @functools.cached_property
    def _plain_job(self) -> Job:
        if self.trial:
            return self.trial.job(Path(tempfile.gettempdir()), **self.options)
        return make_job(self.target, **self.options)

    @functools.cached_property
    def _imported(self) -> set[str]:
        return imported_distributions(self._plain_job, self.interpreter)


def own_program(target: Target, options: dict[str, Any]) -> Subject:
    pins = options.pop("pins", ())
    Subject(target, options).check_options()
    return Subject(target, options, find_pins(pins))


def named_on_command_line(target: str, options: dict[str, Any]) -> Subject:
    bug = _bug(target, find_python(options.get("python")))
    if bug is None:
        if "case" in options:
            raise UsageError(f"--case is for bugs, and {target} has no record")
        return own_program(target, options)
    args, pins = options.pop("args", []), options.pop("pins", ())
    share_gpu = options.pop("share_gpu", False)
    gpu = options.pop("backend", None) == "nccl" or "--gpu" in args
    if share_gpu and not gpu:
        raise UsageError("--share-gpu is for a bug's nccl form: add --backend nccl")
    trial = Trial(bug, options.pop("case", bug.case_names[0]), gpu, "--workaround" in args, share_gpu)
    recorded = trial.cases[0].launch
    if others := [arg for arg in args if arg not in _FORMS]:
        options["args"] = [*recorded.args, *others]
    if "env" in options:
        options["env"] = {**recorded.env, **options["env"]}
    Subject(target, options, trial=trial).check_options()
    return Subject(target, options, find_pins(pins), trial)


def _bug(target: str, python: str) -> Bug | None:
    if Path(target).is_file():
        return read_bug(Path(target)) if has_record(Path(target)) else None
    if target in bug_ids() or (target.isidentifier() and not find_console_script(target, python)):
        return find_bug(target)
    return None


def _own_environment(pins: Sequence[Release]) -> Interpreter | None:
    """Releases whose metadata uv rejects can be installed only by the matrix's recipe."""
    for name, environment in read_matrix(MATRIX).environments.items():
        by_hand = any(pin.name in environment.without_dependencies for pin in pins)
        if by_hand and all(environment.pins.get(pin.name) == pin.version for pin in pins):
            folder = cache.entry(
                name, msgspec.to_builtins(environment), functools.partial(create, environment)
            )
            return inspect_python(str(folder / "bin/python"))
    return None


def with_provision(outcome: Outcome, provision: Provision | None, asked: Sequence[Release]) -> Outcome:
    """Adds what else changed. A pass proves nothing about a pinned package that was never imported."""
    if provision is None:
        return outcome
    unmet = tuple(str(need) for need in provision.needs if need.optional and need.name in outcome.versions)
    outcome = msgspec.structs.replace(
        outcome, changes=provision.changes_from(provision.original), unmet=unmet
    )
    for pin in asked:
        if outcome.status == "passed" and (fault := import_fault(outcome, pin)):
            return msgspec.structs.replace(
                outcome, status="failed", cause=Cause(None, "PinNotImported", fault)
            )
    return outcome


def import_fault(outcome: Outcome, pin: Release) -> str | None:
    imported = outcome.versions.get(pin.name)
    if imported is None:
        return f"the job never imported {pin.name}"
    same = Version(Version(imported).public) == Version(pin.version)
    return (
        None
        if same
        else f"the job imported {pin.name} {imported}, not {pin.version}: it has a copy of its own"
    )
