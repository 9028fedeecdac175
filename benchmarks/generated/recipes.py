"""Chooses the jobs, so that any two values that can be combined meet in at least one."""

import functools
import itertools
import random
from collections.abc import Mapping
from dataclasses import dataclass

SIZE = 160

HEALTHY = ("none", "slow_rank")
CRASHES = ("exception", "connection_error", "sigkill", "segfault")
DEADLOCKS = ("extra_collective", "recv", "store_get", "lock", "queue")
LIGHTNING_LAUNCHERS = ("lightning", "lightning_spawn")
MULTIPROCESSING_LAUNCHERS = ("lightning_spawn", "mp_spawn", "multiprocessing")
OUTER_LAUNCHERS = ("env", "slurm", "torchrun", "torchrun_standalone")

DIMENSIONS = {
    "launcher": ("lightning", *MULTIPROCESSING_LAUNCHERS, *OUTER_LAUNCHERS),
    "wrapper": ("none", "bash", "tee", "uv", "timeout"),
    "command": ("run", "watch"),
    "start_method": ("fork", "spawn", "forkserver"),
    "loop": ("plain", "lightning"),
    "workers": ("none", "two", "persistent"),
    "fault": (*HEALTHY, *CRASHES, "early_exit", "held_exception", *DEADLOCKS),
    "batch": ("tensors", "strings", "arrays"),
    "logger": ("none", "csv", "tensorboard"),
    "progress": ("none", "tqdm", "rich"),
    "helper": ("none", "fsspec", "manager", "pool", "traceback"),
}
_CONSTRAINED = ("launcher", "wrapper", "command", "start_method", "loop", "workers")
# Where the choice is free, a job gets values with which no process has to import torch.
_QUICK = {
    "launcher": ("lightning", *MULTIPROCESSING_LAUNCHERS, "env", "slurm"),
    "wrapper": ("none",),
    "command": ("run",),
    "start_method": ("fork",),
}

Choice = tuple[str, str]
Pair = frozenset[Choice]


@dataclass(frozen=True)
class Recipe:
    number: int
    launcher: str
    wrapper: str
    command: str
    start_method: str
    """Of the ranks if multiprocessing starts them, and otherwise of loader workers and helpers."""
    loop: str
    workers: str
    fault: str
    batch: str
    logger: str
    progress: str
    helper: str
    ranks: int
    culprit: int
    """The rank on which the fault is planted."""

    @property
    def choices(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in DIMENSIONS}

    def __str__(self) -> str:
        values = " ".join(f"{name}={value}" for name, value in self.choices.items() if value != "none")
        return f"job {self.number}: {values} ranks={self.ranks} culprit={self.culprit}"


def can_combine(
    launcher: str, wrapper: str, command: str, start_method: str, loop: str, workers: str
) -> bool:
    if launcher not in OUTER_LAUNCHERS and (loop == "lightning") != (launcher in LIGHTNING_LAUNCHERS):
        return False
    if start_method != "fork" and launcher not in MULTIPROCESSING_LAUNCHERS and workers == "none":
        return False
    # The launchers of `run` start Python itself, which leaves no place for a shell.
    return not (command == "run" and wrapper != "none" and launcher in ("env", "slurm", "torchrun"))


def is_quick(choices: Mapping[str, str]) -> bool:
    return all(choices[name] in values for name, values in _QUICK.items())


def generate(seed: int, count: int = SIZE) -> list[Recipe]:
    """A job depends on the seed and its number, and not on the count."""
    chance = random.Random(seed)
    unmet, chosen = set(_possible_pairs()), []
    while unmet or len(chosen) < SIZE:
        chosen.append(_choose(unmet, chance))
        unmet -= _pairs(chosen[-1])
    chance.shuffle(chosen)
    recipes = []
    for number in range(count):
        choices = chosen[number] if number < len(chosen) else _choose(set(), chance)
        ranks = chance.choice((2, 2, 3)) if is_quick(choices) else 2
        recipes.append(Recipe(number, **choices, ranks=ranks, culprit=chance.randrange(ranks)))
    return recipes


def _choose(unmet: set[Pair], chance: random.Random) -> dict[str, str]:
    """Starts from a pair that has not met yet, and adds the values that make most others meet."""
    choices = dict(chance.choice(sorted(map(sorted, unmet)))) if unmet else {}
    for name, values in DIMENSIONS.items():
        if name not in choices:
            merits = {
                value: (
                    sum(frozenset([(name, value), other]) in unmet for other in choices.items()),
                    value in _QUICK.get(name, values),
                    chance.random(),
                )
                for value in values
                if _can_complete({**choices, name: value})
            }
            choices[name] = max(merits, key=merits.__getitem__)
    return choices


def _pairs(choices: Mapping[str, str]) -> set[Pair]:
    return set(map(frozenset, itertools.combinations(choices.items(), 2)))


def _possible_pairs() -> list[Pair]:
    choices = [(name, value) for name, values in DIMENSIONS.items() for value in values]
    pairs = itertools.combinations(choices, 2)
    return [frozenset(pair) for pair in pairs if len(dict(pair)) == 2 and _can_complete(dict(pair))]


def _can_complete(choices: Mapping[str, str]) -> bool:
    return _any_combines(
        *((choices[name],) if name in choices else DIMENSIONS[name] for name in _CONSTRAINED)
    )


@functools.cache
def _any_combines(*candidates: tuple[str, ...]) -> bool:
    return any(itertools.starmap(can_combine, itertools.product(*candidates)))
