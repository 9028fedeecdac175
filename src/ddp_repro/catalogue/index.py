"""Finds the catalogue's bugs by id."""

from pathlib import Path

from ..errors import UsageError, suggestion
from .record import Bug, read_bug

_IN_WHEEL, _CHECKOUT = Path(__file__).parents[1] / "bugs", Path(__file__).parents[3]
SCRIPTS = (_IN_WHEEL if _IN_WHEEL.is_dir() else _CHECKOUT / "repros") / "scripts"
MATRIX = (_IN_WHEEL if _IN_WHEEL.is_dir() else _CHECKOUT) / "matrix.yaml"


def bug_ids(folder: Path = SCRIPTS) -> list[str]:
    return sorted(script.stem for script in folder.glob("[!_]*.py"))


def all_bugs() -> list[Bug]:
    return [read_bug(SCRIPTS / f"{bug_id}.py") for bug_id in bug_ids()]


def find_bug(bug_id: str, folder: Path = SCRIPTS) -> Bug:
    known = bug_ids(folder)
    if bug_id not in known:
        raise UsageError(f"no script or bug named {bug_id!r}: {suggestion(bug_id, known)}")
    return read_bug(folder / f"{bug_id}.py")
