"""Writes a recipe's training script, and reads the time stamps that it leaves."""

from dataclasses import asdict
from pathlib import Path

import jinja2

from ddp_repro.cluster.merge import SHORTEST_HANG

from .recipes import MULTIPROCESSING_LAUNCHERS, Recipe

SCRIPT = "train.py"
_PLANTED = "# never returns"
_STEPS_PER_EPOCH = 6
_TEMPLATE = jinja2.Template(
    Path(__file__).with_name("train.py.jinja").read_text(),
    line_statement_prefix="%",
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_STRATEGIES = {
    "fork": '"ddp_fork"',
    "spawn": '"ddp_spawn"',
    "forkserver": 'pl.strategies.DDPStrategy(start_method="forkserver")',
}


def source_of(recipe: Recipe) -> str:
    worker_start = "fork" if recipe.launcher in MULTIPROCESSING_LAUNCHERS else recipe.start_method
    # Workers that are not forked import torch again in each epoch.
    epochs = 2 if worker_start == "fork" else 1
    return _TEMPLATE.render(
        **asdict(recipe),
        worker_start=worker_start,
        epochs=epochs,
        steps_per_epoch=_STEPS_PER_EPOCH,
        # After DDP's second step, in which it has collectives of its own.
        faulty_step=epochs * _STEPS_PER_EPOCH - 3,
        # Long enough to be mistaken for a hang.
        slow_seconds=2 + (SHORTEST_HANG if recipe.command == "watch" else 0),
        strategy=_STRATEGIES[recipe.start_method] if recipe.launcher == "lightning_spawn" else '"ddp"',
        planted=_PLANTED,
    )


def planted_line(recipe: Recipe) -> int:
    """Where the culprit of a deadlock waits."""
    lines = enumerate(source_of(recipe).splitlines(), 1)
    return next(number for number, line in lines if line.endswith(_PLANTED))


def stamps(folder: Path, what: str) -> dict[int, float]:
    """By rank, when it had `reached` the faulty step, or `finished` training."""
    texts = {path.stem.rpartition("-")[2]: path.read_text() for path in folder.glob(f"{what}-*.stamp")}
    return {int(rank): float(text) for rank, text in texts.items() if text}
