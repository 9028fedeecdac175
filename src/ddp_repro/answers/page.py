"""The HTML report: a grid of bugs by release for each package, and the evidence behind each cell."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from packaging.version import Version

from ..catalogue.ranges import describe
from ..catalogue.record import KINDS, Bug, silent_first
from ..catalogue.results import Run, read_runs, stretches_of
from . import text

_WORST_FIRST = ("shows", "absent", "untestable")


class _Stretch(NamedTuple):
    anchor: str
    runs: list[Run]


class _Row(NamedTuple):
    bug: Bug
    case: str
    cells: dict[str, _Stretch]


@dataclass
class _Grid:
    package: str
    rows: list[_Row]

    @cached_property
    def minors(self) -> list[tuple[str, list[str]]]:
        releases = sorted({release for row in self.rows for release in row.cells}, key=Version)
        grouped = groupby(releases, lambda release: ".".join(release.split(".")[:2]))
        return [(minor, list(patches)) for minor, patches in grouped]


def render_page(bugs: Sequence[Bug]) -> str:
    ordered = silent_first(bugs)
    evidence = {
        bug.id: [_Stretch(f"{bug.id}-{n}", runs) for n, runs in enumerate(stretches_of(read_runs(bug)), 1)]
        for bug in ordered
    }
    rows = defaultdict(list)
    for bug in ordered:
        for name in bug.case_names:
            for package in {case.package for case in bug.cases_named(name)}:
                rows[package].append(_row(bug, name, package, evidence[bug.id]))
    grids = sorted((_Grid(*each) for each in rows.items()), key=lambda grid: -len(grid.rows))
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        bugs=ordered, grids=grids, evidence=evidence, kinds=KINDS, text=text, describe=describe
    )


def _row(bug: Bug, name: str, package: str, stretches: Sequence[_Stretch]) -> _Row:
    """A release that was run with several companions shows the worst of those runs."""
    row = _Row(bug, name, {})
    for stretch in sorted(stretches, key=lambda stretch: _WORST_FIRST.index(stretch.runs[0].result)):
        for run in stretch.runs:
            if (run.case, run.package) == (name, package):
                row.cells.setdefault(run.release, stretch)
    return row
