"""Takes one recipe to its verdict, under `run` or under `watch`."""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

from ddp_repro.environments.network import private_network_obstacle
from ddp_repro.inrank.ddp_inrank.starting import network
from ddp_repro.launching.folder import reserved_port
from ddp_repro.launching.job import Job
from ddp_repro.launching.servers import Servers
from ddp_repro.launching.variables import without_launcher_variables
from ddp_repro.outcomes.model import Outcome
from ddp_repro.running.building import Placement, make_job
from ddp_repro.running.options import JobOptions
from ddp_repro.running.run import run

from ..commands import inspect, started
from .recipes import OUTER_LAUNCHERS, Recipe
from .scripts import SCRIPT, source_of, stamps
from .shell import SHARED, torchrun_arguments, watch_script, wrapped_command

DEADLINE = 240.0
_TICK = 0.1
_TIME_TO_REACT = 8.0  # a crash's orphans can keep a watched job alive for good
_IN_PRIVATE_NETWORK = (
    *(sys.executable, "-I", "-c"),
    "import os, runpy, sys; runpy.run_path(sys.argv[1])['isolate'](); os.execvp(sys.argv[2], sys.argv[2:])",
    network.__file__,
)


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    outcome: Outcome | None
    """None if there was no verdict when patience ran out."""
    decided_at: float
    reached: dict[int, float]
    finished: dict[int, float]


def obstacle_to(recipe: Recipe) -> str | None:
    """torchrun's own rendezvous listens on every interface, so it needs a network that has only loopback."""
    return private_network_obstacle() if recipe.launcher == "torchrun_standalone" else None


def try_recipe(
    recipe: Recipe, folder: Path, python: str, servers: Servers, patience: float = DEADLINE
) -> Trial:
    """`patience` is how long a verdict may take once every rank has reached the faulty step."""
    (folder / SCRIPT).write_text(source_of(recipe))
    given_up = Event()
    timer = Thread(target=_give_up_in_time, args=[recipe, folder, patience, given_up])
    timer.start()
    try:
        if recipe.command == "run":
            outcome = _run(_job(recipe, folder, python), servers, given_up)
            decided_at = time.time()
        else:
            outcome, decided_at = _watch(recipe, folder, python, given_up)
    finally:
        given_up.set()
        timer.join()
    return Trial(recipe, outcome, decided_at, stamps(folder, "reached"), stamps(folder, "finished"))


def _give_up_in_time(recipe: Recipe, folder: Path, patience: float, given_up: Event) -> None:
    while len(stamps(folder, "reached")) < recipe.ranks and not given_up.wait(1):
        pass
    given_up.wait(patience)
    given_up.set()


def _job(recipe: Recipe, folder: Path, python: str) -> Job:
    target, options = SCRIPT, {}
    if recipe.wrapper != "none":
        command = wrapped_command(recipe, python, folder)
        target = "launch.py"
        (folder / target).write_text(
            f"import subprocess\nimport sys\n\nsys.exit(subprocess.call({command}))\n"
        )
    elif recipe.launcher == "torchrun_standalone":
        flag, module, *arguments = torchrun_arguments(recipe, None)
        target, options = f"{flag} {module}", {"args": [*arguments, SCRIPT]}
    elif recipe.launcher in OUTER_LAUNCHERS:
        options = {"launcher": recipe.launcher, "ranks": recipe.ranks}
    placement = Placement(folder=folder, private_network=recipe.launcher == "torchrun_standalone")
    return make_job(target, JobOptions(python=python, timeout=DEADLINE, **options), placement)


def _run(job: Job, servers: Servers, given_up: Event) -> Outcome | None:
    try:
        return run(job, servers, interrupted=given_up)
    except KeyboardInterrupt:
        if not given_up.is_set():
            raise
        return None


def _watch(recipe: Recipe, folder: Path, python: str, given_up: Event) -> tuple[Outcome | None, float]:
    """The verdict is the first `hung` that a reader would see, or else what stands at the end."""
    isolate = _IN_PRIVATE_NETWORK if obstacle_to(recipe) or not private_network_obstacle() else ()
    env = without_launcher_variables(os.environ)
    with reserved_port() as port, open(folder / "output.log", "wb") as log:
        (folder / "watch.sh").write_text(watch_script(recipe, python, folder, port))
        with started([*isolate, "bash", "watch.sh"], cwd=folder, env=env, stdout=log, stderr=log) as shell:
            end_by = time.monotonic() + DEADLINE
            while True:
                over = given_up.wait(_TICK) or shell.poll() is not None or time.monotonic() > end_by
                outcome = inspect(folder / SHARED)
                if over or (outcome and outcome.status == "hung"):
                    return outcome, time.time()
                if outcome and outcome.status == "failed" and stamps(folder, "reached"):
                    end_by = min(end_by, time.monotonic() + _TIME_TO_REACT)
