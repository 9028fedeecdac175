"""Finds the job's fault and its code, and makes sure that the fault comes every time."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..comparing.snapshot import under
from ..comparing.step import behaviour_of
from ..errors import HarnessError, UsageError
from ..launching.preloads import NEED_TORCH
from ..launching.sources import Sources, imports_in
from ..outcomes.blame import chain_of
from ..outcomes.model import Outcome
from ..running.building import make_job
from .fault import Lines, fault_in, has_fault, words_for
from .privacy import Privacy, is_configuration
from .program import Program, marked
from .sandbox import Run, Sandbox
from .search import Search
from .trace import Probed, Trace

_NO_NETWORK = re.compile(r"Network is unreachable|failure in name resolution|Name or service not known")
_ADDRESS = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
_FURTHER_RUNS = 2
_LARGEST_CONFIGURATION = 2**17


class NotShrunk(HarnessError):
    """The job ran, and there is no script to give."""


def first_search(
    sandbox: Sandbox, check: str | None, repeat: int, tell: Callable[[str], None]
) -> tuple[Search, Privacy]:
    entry, options = _entry(sandbox), sandbox.subject.options
    program = Program(entry, {entry: marked(sandbox.original(entry), entry, 0)}, options)
    run = _run_with_fault(sandbox, program, check, repeat)
    probed = Probed(_without_torchrun(program))
    trace = probed.trace(sandbox.run(probed.program, probed.program.texts, options.timeout).notes)
    program = _with_modules(program, trace, sandbox)
    paths = {path: sandbox.seen_at(path) for path in program.trees}
    originals = {path: sandbox.original(path) for path in program.trees}
    fault = fault_in(run.outcome, program, Lines(program, originals, paths), check)
    search = Search(sandbox, replace(program, anchors=fault.anchors), fault, repeat, tell)
    if fault.message:  # no other run can be judged until it is known whether its numbers are steady
        _refuse_if_flaky(search, sandbox, repeat)
    _make_runs_quick(search, trace)
    if not fault.message:
        _refuse_if_flaky(search, sandbox, repeat)
    _start_as_by_hand(search)
    return search, _privacy(program, trace, sandbox)


def _entry(sandbox: Sandbox) -> Path:
    subject, snapshot = sandbox.subject, sandbox.snapshot
    job = make_job(subject.target, subject.options)
    sources = Sources(job, {"PYTHONPATH": os.pathsep.join(map(str, snapshot.project.sources))})
    found = (
        [sources.script] if sources.script else sources.files(f"{job.program[1]}.__main__", sources.folders)
    )
    entry = next(reversed(list(found)), None)
    if entry is None or entry.resolve() not in snapshot.files:
        raise UsageError(f"{subject.target} is not among the project's files, so there is nothing to cut")
    return entry.resolve()


def _run_with_fault(sandbox: Sandbox, program: Program, check: str | None, repeat: int) -> Run:
    for _ in range(repeat):
        run = sandbox.run(program, {}, program.options.timeout)
        if sandbox.is_sealed and _wanted_the_network(run.outcome):
            raise NotShrunk(
                "the job failed for want of a network, which the sandbox lacks: download first what it needs"
            )
        if has_fault(run.outcome, check):
            return run
    if run.outcome.status == "timed_out":
        raise NotShrunk(
            "the job only ran out of time, which is no fault to follow. "
            "Give it longer with --timeout, or less work with --max-steps"
        )
    raise NotShrunk(
        f"the job {behaviour_of(run.outcome).words} with no finding{f' named {check}' if check else ''}, "
        "so there is nothing to shrink. If the fault shows only sometimes, use --repeat N"
    )


def _wanted_the_network(outcome: Outcome) -> bool:
    errors = (error for rank in outcome.ranks for error in chain_of(rank.error))
    return any(_NO_NETWORK.search(error.message) for error in errors)


def _with_modules(program: Program, trace: Trace, sandbox: Sandbox) -> Program:
    files = {name: Path(os.path.realpath(path)) for name, path in trace.imported.items()}
    modules = {
        name: path
        for name, path in files.items()
        if path.suffix == ".py" and path in sandbox.snapshot.files and not name.startswith("__")
    }
    target = str(sandbox.subject.target)
    if target.startswith("-m "):
        modules[target[3:] + (".__main__" if program.entry.stem == "__main__" else "")] = program.entry
    paths = dict.fromkeys([program.entry, *modules.values()])
    trees = {path: marked(sandbox.original(path), path, number) for number, path in enumerate(paths)}
    return replace(program, trees=trees, modules=modules)


def _without_torchrun(program: Program) -> Program:
    """Under torchrun, ranks cannot start warm."""
    return program.with_options(launcher="env") if program.options.launcher == "torchrun" else program


def _start_as_by_hand(search: Search) -> None:
    """The harness gives each job an address. Plain `python` does not, so a script must not rely on that."""
    best = search.best
    launcher, nodes = best.options.launcher_and_nodes(for_function=False)
    if launcher == "script" and len(nodes or ()) <= 1:
        given = best.options.env or {}
        if not search.accepts(best.with_options(env={**dict.fromkeys(_ADDRESS), **given})):
            search.accepted.append(best.with_options(env={**_ADDRESS, **given}))


def _make_runs_quick(search: Search, trace: Trace) -> None:
    search.accepts(_without_torchrun(search.best))
    direct = {name.partition(".")[0] for tree in search.best.trees.values() for name, _ in imports_in(tree)}
    direct -= {*sys.stdlib_module_names, "torch"}
    # Lightning imports all that it needs. Of a library such as transformers, each part loads on first use.
    likely = tuple(
        name
        for name, path in trace.imported.items()
        if name.partition(".")[0] in direct - NEED_TORCH and "-packages/" in str(path)
    ) + tuple(sorted(direct & NEED_TORCH))
    candidate = replace(search.best, likely_imports=likely)
    if likely and (run := search.shows(candidate, candidate.texts)) and run.outcome.warm:
        search.accepted.append(candidate)


def _refuse_if_flaky(search: Search, sandbox: Sandbox, repeat: int) -> None:
    program = search.best
    for _ in range(_FURTHER_RUNS if repeat == 1 else 0):
        run = sandbox.run(program, program.texts, program.options.timeout)
        lines = Lines(program, program.texts, run.paths)
        if not search.fault.is_in(run.outcome, lines):
            search.fault = search.fault.without_numbers()
        if not search.fault.is_in(run.outcome, lines):
            raise NotShrunk(
                f"the job is flaky. First: {search.fault.words}. Then: {_other_way(run.outcome, search)}. "
                "With --repeat N, each version gets N runs to show the first"
            )
    if repeat > 1:
        search.fault = search.fault.without_numbers()


def _other_way(outcome: Outcome, search: Search) -> str:
    words = words_for(outcome, search.fault.check)
    return f"{words}, in another place" if words == search.fault.words else words


def _privacy(program: Program, trace: Trace, sandbox: Sandbox) -> Privacy:
    texts: list[str] = []
    for path in filter(is_configuration, trace.read):
        copy = under(sandbox.snapshot.store, path) if path in sandbox.snapshot.files else path
        with suppress(OSError):
            texts += (
                [copy.read_text(errors="replace")] if copy.stat().st_size <= _LARGEST_CONFIGURATION else []
            )
    env = {name: str(value) for name, value in (program.options.env or {}).items()}
    command = list(map(str, program.options.args))
    return Privacy(program.texts.values(), texts, command, env, sandbox.snapshot.project.current)
