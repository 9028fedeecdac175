"""What is right for each planted fault."""

from pathlib import Path
from typing import NamedTuple

from ddp_repro.outcomes.model import Outcome

from .recipes import CRASHES, DEADLOCKS, HEALTHY, Recipe
from .running import Trial
from .scripts import SCRIPT, planted_line

ALLOWED_DELAY = 2.0

_RIGHT_STATUSES = {
    **dict.fromkeys(HEALTHY, ("passed",)),
    **dict.fromkeys(CRASHES, ("failed",)),
    **dict.fromkeys(DEADLOCKS, ("hung",)),
    "held_exception": ("hung",),
    "early_exit": ("failed", "hung"),
}


class Mistake(NamedTuple):
    kind: str
    detail: str


def mistake_in(trial: Trial) -> Mistake | None:
    recipe, outcome = trial.recipe, trial.outcome
    right, status = _RIGHT_STATUSES[recipe.fault], outcome.status if outcome else "no verdict"
    if recipe.fault not in HEALTHY and (recipe.culprit not in trial.reached or trial.finished):
        return Mistake("fault not met", f"{status}, with {_progress(trial)}")
    if outcome is None or status not in right:
        return Mistake("wrong status", f"{status} instead of {' or '.join(right)}, with {_progress(trial)}")
    if recipe.fault in HEALTHY:
        all_finished = len(trial.finished) == recipe.ranks
        return None if all_finished else Mistake("wrong status", f"passed, with {_progress(trial)}")
    blamed = outcome.cause.rank if outcome.cause else None
    if blamed != recipe.culprit and not (recipe.fault in DEADLOCKS and blamed is None):
        return Mistake("wrong rank", f"the cause has rank {blamed} instead of {recipe.culprit}")
    if recipe.fault in DEADLOCKS and not _shows_planted_line(recipe, outcome):
        return Mistake("wrong rank", f"rank {recipe.culprit} is not shown at line {planted_line(recipe)}")
    return None


def delay_of(trial: Trial) -> float | None:
    """From the last rank reaching its wait to the verdict; None unless a deadlock was called hung."""
    if trial.recipe.fault in DEADLOCKS and trial.reached and trial.outcome and trial.outcome.status == "hung":
        return trial.decided_at - max(trial.reached.values())
    return None


def _progress(trial: Trial) -> str:
    return f"ranks {sorted(trial.reached)} at the faulty step and {sorted(trial.finished)} at the end"


def _shows_planted_line(recipe: Recipe, outcome: Outcome) -> bool:
    frames = [frame for rank in outcome.ranks if rank.rank == recipe.culprit for frame in rank.stack]
    return (SCRIPT, planted_line(recipe)) in [(Path(frame.file).name, frame.line) for frame in frames]
