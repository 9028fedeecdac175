"""Starts a built job, watches it to its end, and tells the outcome."""

import math
import os
import time
from contextlib import ExitStack
from pathlib import Path
from threading import Event

from ..errors import HarnessError
from ..inrank.ddp_inrank import INTACT, WARM_TARGET
from ..inrank.ddp_inrank.starting.handover import describe
from ..launching.folder import reserved_port, run_folder
from ..launching.job import Job
from ..launching.launchers import Launch, plan
from ..launching.namespace import inside
from ..launching.servers import Servers
from ..launching.variables import job_environment, observer_variables
from ..launching.warm import WarmStart, warm_start
from ..outcomes.model import Outcome
from ..outcomes.secrets import Secrets
from ..watching.conclusion import conclude
from ..watching.leftovers import collect_leftovers, remove_scratch
from ..watching.processes import Processes
from ..watching.threads import reading_variables
from .keepers import Keepers
from .watch import Watch


def run(
    job: Job,
    servers: Servers | None = None,
    end_by: float = math.inf,
    interrupted: Event | None = None,
    next_job: Job | None = None,
) -> Outcome:
    started = time.monotonic()
    with (
        run_folder(job.call, job.namespace.runs if job.namespace else None) as folder,
        reserved_port() as port,
    ):
        launches = plan(job, port, folder)
        processes = Processes(len(launches))
        with ExitStack() as running:
            warm = warm_start(job, job_environment(job, os.environ, {}), servers, next_job)
            if warm:
                running.callback(warm.release)
            keepers = Keepers(folder, processes, warm, job.namespace)
            if not job.namespace:  # or those folders go with it
                running.callback(remove_scratch, processes)
            running.callback(keepers.end)
            for index, launch in enumerate(launches):
                keepers.start(index, _request(job, launch, index, folder, warm))
            ending = Watch(job, folder, processes, keepers, end_by).until_the_end(interrupted)
        if not (folder / INTACT).exists():
            raise HarnessError(f"part of the run was not recorded: {folder.parent} is full, or was emptied")
        secrets = Secrets([*os.environ.items(), *job.env.items()], job.args)
        collect_leftovers(folder, processes, secrets.with_those_told(folder))
    return conclude(processes, launches, job.nodes, ending, started)


def _request(job: Job, launch: Launch, index: int, folder: Path, warm: WarmStart | None) -> dict[str, object]:
    env = {
        **job_environment(job, os.environ, launch.variables),
        **observer_variables(folder, index, job.packages),
        **reading_variables(),
        **({WARM_TARGET: warm.target} if warm else {}),
    }
    return {
        **describe([inside(job.namespace, word) for word in launch.argv], []),
        "env": {name: inside(job.namespace, value) for name, value in env.items()},
        "cwd": inside(job.namespace, str(job.cwd)),
        "private_network": job.private_network,
    }
