"""The four launchers. Each turns a job into the processes that the harness starts itself."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from .job import Job
from .srun import task_variables

ADDRESS = "127.0.0.1"


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    variables: dict[str, str] = field(repr=False)
    first_rank: int
    is_rank: bool = True


def plan(job: Job, port: int, folder: Path) -> list[Launch]:
    return list(_LAUNCHERS[job.launcher](job, port, folder))


def _script(job: Job, port: int, folder: Path) -> Iterator[Launch]:
    several = len(job.nodes or ()) > 1
    for node, _, first_rank in _nodes(job):
        yield _launch(job, port, first_rank, **({"NODE_RANK": node} if several else {}))


def _env(job: Job, port: int, folder: Path) -> Iterator[Launch]:
    for node, size, first_rank in _nodes(job):
        for local_rank in range(size):
            yield _launch(
                job,
                port,
                first_rank + local_rank,
                RANK=first_rank + local_rank,
                LOCAL_RANK=local_rank,
                NODE_RANK=node,
                GROUP_RANK=node,
                WORLD_SIZE=sum(job.nodes or ()),
                LOCAL_WORLD_SIZE=size,
            )


def _slurm(job: Job, port: int, folder: Path) -> Iterator[Launch]:
    for node, size, first_rank in _nodes(job):
        for local_rank in range(size):
            variables = task_variables(job.nodes or (1,), node, local_rank, job_id=port, folder=job.cwd)
            yield _launch(job, port, first_rank + local_rank, **variables)


def _torchrun(job: Job, port: int, folder: Path) -> Iterator[Launch]:
    for node, size, first_rank in _nodes(job):
        options = {
            "nnodes": len(job.nodes or ()),
            "nproc_per_node": size,
            "node_rank": node,
            "master_addr": ADDRESS,
            "master_port": job.env.get("MASTER_PORT") or port,
            "monitor_interval": 0.1,
            "log_dir": os.path.join(folder, f"torchrun-{node}"),
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        *module_flag, program = job.program
        # Without "--", torchrun takes a script's --n for an abbreviation of its own options.
        argv = [job.python, "-m", "torch.distributed.run", *flags, *module_flag, "--", program, *job.args]
        yield Launch(argv, {}, first_rank, is_rank=False)


def _nodes(job: Job) -> Iterator[tuple[int, int, int]]:
    """Each node's index, size and first rank."""
    sizes = job.nodes or (1,)
    return zip(range(len(sizes)), sizes, accumulate(sizes, initial=0), strict=False)


def _launch(job: Job, port: int, first_rank: int, **variables: object) -> Launch:
    variables.update(MASTER_ADDR=ADDRESS, MASTER_PORT=port)
    argv = [job.python, *job.program, *job.args]
    return Launch(argv, {name: str(value) for name, value in variables.items()}, first_rank)


_LAUNCHERS: dict[str, Callable[[Job, int, Path], Iterator[Launch]]] = {
    "script": _script,
    "env": _env,
    "slurm": _slurm,
    "torchrun": _torchrun,
}
