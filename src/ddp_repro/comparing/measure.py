"""Measures bugs over releases, and records what it finds."""

import operator
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from packaging.version import Version

from ..catalogue.index import MATRIX
from ..catalogue.ranges import describe, within
from ..catalogue.record import Bug
from ..catalogue.results import Result, Run, measured_range, read_runs, write_runs
from ..catalogue.trial import Trial
from ..environments.matrix import read_matrix
from ..environments.releases import Release, between
from ..launching.servers import Servers
from ..running.options import JobOptions
from ..running.subject import known_bug
from ..scratch import scratch_folder
from .question import Question
from .search import find_gaps, next_to_try
from .step import PASSED, SYMPTOM, Step
from .stepper import Stepper

_VARYING = re.compile(r"(?<![\w.])/[^\s'\"\]:]+|(?<=127\.0\.0\.1)(:|, |\]:)\d+")


@dataclass
class _Sweep:
    trial: Trial
    stepper: Stepper
    runs: dict[str, Run]

    def covers(self, release: Release) -> bool:
        return within({release.name: release.version}, {release.name: self.trial.needs[release.name]})

    def at(self, release: Release) -> Result:
        if release.version not in self.runs:
            candidate = self.stepper.candidate(release)
            step = self.stepper.step(candidate, note=f", {self.trial.bug.id} ({self.trial.name})")
            self.runs[release.version] = _run_of(self.trial, release, step)
        return self.runs[release.version].result


def measure(
    bugs: Sequence[Bug], package: str, ends: tuple[str | None, str | None], pins: Sequence[Release]
) -> None:
    """Adds to each bug's results. All bugs run on one release before the next, to share warm servers."""
    releases = between(package, *ends, sys.executable)
    with scratch_folder() as scratch, closing(Servers()) as servers:
        sweeps = []
        for trial in (Trial(bug, name) for bug in bugs for name in bug.case_names):
            subject = replace(known_bug(trial, JobOptions()), pins=pins)
            sweeps.append(_Sweep(trial, Stepper(subject, Question(package), scratch, servers), {}))
        # Jobs with the same variables follow each other, since those decide which server can be reused.
        sweeps.sort(key=lambda sweep: sorted(sweep.trial.cases[0].launch.env.items()))
        try:
            for release in _always_run(releases):
                for sweep in sweeps:
                    if sweep.covers(release):
                        sweep.at(release)
            for sweep in sweeps:
                _close_gaps(sweep, releases)
        finally:
            for sweep in sweeps:
                write_runs(sweep.trial.bug, [*read_runs(sweep.trial.bug), *sweep.runs.values()])


def _always_run(releases: list[Release]) -> list[Release]:
    """Each torch takes gigabytes, so only those of the matrix are run unless behaviour changes."""
    if not releases or releases[0].name != "torch":
        return releases
    pinned = {environment.pins.get("torch") for environment in read_matrix(MATRIX).environments.values()}
    return [each for each in releases if each.version in pinned or each == releases[-1]]


def _close_gaps(sweep: _Sweep, releases: list[Release]) -> None:
    results = {index: sweep.at(each) for index, each in enumerate(releases) if each.version in sweep.runs}
    while (index := next_to_try(find_gaps(results, operator.ne), results)) is not None:
        results[index] = sweep.at(releases[index])


def _run_of(trial: Trial, release: Release, step: Step) -> Run:
    imported = step.outcome.versions if step.outcome else {}
    others = [name for name in trial.bug.packages if name != release.name and name in imported]
    companions = {name: Version(imported[name]).public for name in others}
    result: Result = (
        "shows" if step.behaviour.key == SYMPTOM else "absent" if step.behaviour == PASSED else "untestable"
    )
    return Run(trial.name, release.name, release.version, companions, result, _VARYING.sub("…", step.words))


def record_ranges(bug: Bug) -> Iterator[str]:
    """Writes each measured range into the record, where one case stands for one launch and one package."""
    runs, lines = read_runs(bug), bug.script.read_bytes().split(b"\n")
    for name in bug.case_names:
        case, *others = bug.cases_named(name)
        package, *conditions = case.affects
        found = measured_range(run for run in runs if (run.case, run.package) == (name, package))
        if found is None:
            yield f"{bug.id} ({name}): no release of {package} shows the bug"
        elif not (others or conditions):
            at = bug.line_of_range(case) - 1
            lines[at] = re.sub(rb"""(=\s*)(["'])[^"']*\2""", rb'\1"%s"' % found.encode(), lines[at], count=1)
            yield f"{bug.id} ({name}): affects {describe({package: found})}"
    bug.script.write_bytes(b"\n".join(lines))
