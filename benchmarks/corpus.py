"""generated jobs with planted faults: is the status right, is the rank, and how soon is a deadlock named"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from ddp_repro.environments.interpreter import find_python
from ddp_repro.launching.servers import Servers

from .generated.judging import ALLOWED_DELAY, delay_of, mistake_in
from .generated.recipes import DEADLOCKS, SIZE, Recipe, generate
from .generated.running import Trial, obstacle_to, try_recipe
from .measuring import spread

_SHARE_IN_TIME = 0.95


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("corpus").add_argument
    add("--seed", type=int, default=0)
    add("--count", type=int, default=SIZE, help=f"{SIZE} by default, which covers every pair of values")
    add(
        "--only",
        nargs="+",
        metavar="JOB",
        help="jobs by number, or by values such as fault=lock; shows reports",
    )
    add("--at-once", type=int, default=2, metavar="N", help="jobs that run side by side; 2 by default")
    add(
        "--patience", type=float, default=30, metavar="S", help="the longest wait for a verdict after a fault"
    )
    add("--keep", type=Path, metavar="DIR", help="leave each job's files in a new folder there")


def main(options: argparse.Namespace) -> None:
    recipes, python, began = _selected(options), find_python(options.python), time.monotonic()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        root = options.keep or stack.enter_context(tempfile.TemporaryDirectory(prefix="corpus-"))
        servers = stack.enter_context(closing(Servers()))

        def attempt(recipe: Recipe) -> Trial:
            folder = Path(tempfile.mkdtemp(prefix=f"job{recipe.number}-", dir=root)).absolute()
            trial = try_recipe(recipe, folder, python, servers, options.patience)
            print(_news(trial, options), end="", flush=True)
            return trial

        trials = list(stack.enter_context(ThreadPoolExecutor(options.at_once)).map(attempt, recipes))
    mistakes = Counter(mistake.kind for mistake in map(mistake_in, trials) if mistake)
    warm = sum(trial.outcome.warm for trial in trials if trial.outcome)
    print(f"seed {options.seed}: {len(trials)} jobs in {time.monotonic() - began:.0f} s, {warm} of them warm")
    print(
        f"{len(trials) - mistakes.total()} right", *(f"{n} {kind}" for kind, n in mistakes.items()), sep=", "
    )
    in_time = [_report_delays(trials, judge) for judge in ALLOWED_DELAY]
    if mistakes or not all(in_time):
        raise SystemExit(1)


def _selected(options: argparse.Namespace) -> list[Recipe]:
    numbers = {int(word) for word in options.only or () if word.isdecimal()}
    values = {word for word in options.only or () if not word.isdecimal()}
    recipes = [
        recipe
        for recipe in generate(options.seed, max(numbers) + 1 if numbers else options.count)
        if (not numbers or recipe.number in numbers)
        and values <= {f"{name}={value}" for name, value in recipe.choices.items()}
    ]
    for obstacle, count in Counter(filter(None, map(obstacle_to, recipes))).items():
        print(f"{count} jobs are left out, for want of a private network: {obstacle}")
    if not (recipes := [recipe for recipe in recipes if not obstacle_to(recipe)]):
        raise SystemExit("no job is selected")
    return recipes


def _news(trial: Trial, options: argparse.Namespace) -> str:
    mistake, delay, recipe = mistake_in(trial), delay_of(trial), trial.recipe
    if mistake:
        finding = f"{mistake.kind}: {mistake.detail}"
    elif delay and delay > ALLOWED_DELAY[recipe.judged_by]:
        finding = f"late: named after {delay:.1f} s"
    elif options.only:
        finding = "right"
    else:
        return ""
    report = str(trial.outcome or "").splitlines()
    repeat = f"python -m benchmarks corpus --seed {options.seed} --only {recipe.number} --keep DIR"
    lines = [finding, *(report if options.only else [*report[:1], repeat])]
    return f"{recipe}\n" + "".join(f"    {line}\n" for line in lines)


def _report_delays(trials: Sequence[Trial], judge: str) -> bool:
    """Returns whether enough deadlocks were named in time."""
    deadlocks = [each for each in trials if each.recipe.fault in DEADLOCKS and each.recipe.judged_by == judge]
    delays = [delay for delay in map(delay_of, deadlocks) if delay is not None]
    in_time = sum(delay <= ALLOWED_DELAY[judge] for delay in delays)
    if deadlocks:
        named = f"; of those named: {spread(delays)}" if delays else ""
        print(f"{judge}: {in_time} of {len(deadlocks)} deadlocks within {ALLOWED_DELAY[judge]:.0f} s{named}")
    return in_time >= _SHARE_IN_TIME * len(deadlocks)
