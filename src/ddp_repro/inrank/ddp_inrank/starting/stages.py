"""The steps in which a warm server imports for a job, after torch."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import LIGHTNING_PACKAGES
from . import program

_LIGHTNING = {name.partition(".")[0] for name in LIGHTNING_PACKAGES}
_IMPORTED_BY_LIGHTNING = ["fsspec", "rich.progress", "torchmetrics", "yaml"]


class Stage(NamedTuple):
    """What one branch adds to its parent."""

    libraries: list[str]
    if_installed: list[str]
    path: list[str]
    is_last: bool


def stages_of(request: dict[str, Any]) -> list[Stage]:
    """Where Lightning changes from job to job, it comes last, so that its releases share the rest."""
    libraries, late_path = request["libraries"], request["late_path"]
    path = [entry for entry in program.python_path(request) if entry not in late_path]
    late = [name for name in libraries if late_path and name in _LIGHTNING]
    if not late:
        return [Stage(libraries, [], path, is_last=True)]
    early = [name for name in libraries if name not in late]
    return [
        Stage(early, _IMPORTED_BY_LIGHTNING, path, is_last=False),
        Stage(late, [], late_path, is_last=True),
    ]
