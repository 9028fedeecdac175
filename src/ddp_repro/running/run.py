"""Starts a built job, watches it to its end, and tells the outcome."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import TextIO

from msgspec.structs import replace

from ..errors import HarnessError
from ..findings.examination import with_findings
from ..history.divergence import with_divergence
from ..history.model import pack
from ..inrank.ddp_inrank import AUDIT, FAKE_GPUS, IN_DETAIL, INTACT, WARM_TARGET
from ..inrank.ddp_inrank.starting.handover import describe
from ..launching.folder import reserved_port, run_folder
from ..launching.job import Job
from ..launching.launchers import Command, plan
from ..launching.namespace import inside
from ..launching.servers import Servers
from ..launching.variables import job_environment, observer_variables
from ..launching.warm import WarmStart, warm_start
from ..outcomes.model import Outcome
from ..outcomes.secrets import Secrets
from ..scratch import scratch_folder
from ..watching.audits import at_work, read_audits
from ..watching.conclusion import conclude
from ..watching.journals import note_progress, read_histories
from ..watching.leftovers import collect_leftovers, remove_scratch
from ..watching.numbering import number_ranks
from ..watching.processes import Processes
from .keepers import Keepers
from .output import LiveOutput
from .watch import Watch

_NO_PROGRESS = "For {:.0f} s there was no step, batch, collective or output. --timeout sets another deadline."
_NOT_COMPILED = (
    "torch.compile was skipped: fake GPUs cannot run its kernels, so the code ran as it is written."
)


def run(
    job: Job,
    servers: Servers | None = None,
    end_by: float = math.inf,
    interrupted: Event | None = None,
    next_job: Job | None = None,
    screen: TextIO | None = None,
) -> Outcome:
    started = time.monotonic()
    with (
        run_folder(job.call, scratch_folder(job.namespace.runs if job.namespace else None)) as folder,
        reserved_port() as port,
    ):
        commands = plan(job, port, folder)
        processes = Processes(len(commands))
        secrets = Secrets([*os.environ.items(), *job.env.items()], job.args)
        output = screen and LiveOutput(screen, folder, secrets)

        def show_output(is_last: bool = False) -> None:
            if output:
                output.show(_labels(processes, commands), is_last)

        with ExitStack() as running:
            if warm := warm_start(job, servers, next_job):
                running.callback(warm.release)
            keepers = Keepers(folder, processes, warm, job.namespace)
            if not job.namespace:  # or those folders go with it
                running.callback(remove_scratch, processes)
            running.callback(keepers.end)
            running.callback(show_output, is_last=True)  # what ranks say as they are killed would mislead
            for index, command in enumerate(commands):
                keepers.start(index, _request(job, command, index, folder, warm))
            ending = Watch(job, folder, processes, keepers, end_by).until_the_end(interrupted, show_output)
            note_progress(folder, processes)
        if not (folder / INTACT).exists():
            raise HarnessError(f"part of the run was not recorded: {folder.parent} is full, or was emptied")
        collect_leftovers(folder, processes, secrets)
        outcome = conclude(processes, commands, job.nodes, ending, started)
        if outcome.status == "timed_out" and job.is_patient:
            outcome = replace(outcome, notes=(_NO_PROGRESS.format(job.timeout),))
        if count := job.env.get(FAKE_GPUS):
            eager = [_NOT_COMPILED] if any(each.skipped_compiling for each in processes.followed()) else []
            outcome = replace(outcome, fake_gpus=int(count), notes=(*outcome.notes, *eager))
        if outcome.status != "passed":
            outcome = with_divergence(outcome, read_histories(folder, outcome.ranks, ending.time, secrets))
        if AUDIT not in job.env:
            return replace(outcome, unchecked=("silent faults, since --no-audit or audit=False was given",))
        numbers = {
            each.pid: number for each, number in number_ranks(processes.followed(), commands)[0].items()
        }
        ranks = at_work(outcome.ranks, numbers, processes)
        audits = read_audits(folder, ranks, secrets)
        outcome = with_findings(outcome, audits, read_histories(folder, ranks, ending.time, secrets))
        if job.env[AUDIT] != IN_DETAIL:
            return outcome
        return replace(outcome, audits={rank: pack(audit) for rank, audit in audits.items()})


def _labels(processes: Processes, commands: Sequence[Command]) -> dict[int, str]:
    numbers, launching = number_ranks(processes.followed(), commands)
    return {each.pid: "launcher" if each in launching else f"rank {numbers[each]}" for each in numbers}


def _request(
    job: Job, command: Command, index: int, folder: Path, warm: WarmStart | None
) -> dict[str, object]:
    env = {
        **job_environment(job, os.environ, command.variables),
        **observer_variables(folder, index, job.packages),
        **({WARM_TARGET: warm.target} if warm else {}),
    }
    return {
        **describe([inside(job.namespace, word) for word in command.argv], []),
        "env": {name: inside(job.namespace, value) for name, value in env.items()},
        "cwd": inside(job.namespace, str(job.cwd)),
        "private_network": job.private_network,
    }
