"""Where in its job one watched command stands, as its launcher tells."""

import itertools
import re
import socket
from collections.abc import Mapping, Sequence

from msgspec import Struct

from .torchrun import torchrun_options

# Each of these launchers may run inside a Slurm task, whose number all its ranks then inherit.
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "JSM_NAMESPACE_RANK")
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # such as the shell that salloc opens


class Place(Struct, frozen=True, kw_only=True):
    node: str
    job: str = ""
    """Slurm's job and step."""
    task: int | None = None
    """Unique within the job."""
    node_index: int | None = None
    node_count: int | None = None
    node_list: str = ""
    """In Slurm's short form."""
    is_torchrun: bool = False


def find_place(command: Sequence[str], env: Mapping[str, str]) -> Place:
    torchrun = torchrun_options(command, env)
    options = torchrun or {}
    node_count = _number(options.get("nnodes", "").partition(":")[0])  # of a range such as 2:4, the least
    step = env if _step_is_the_job(env, node_count) else {}
    # Any other rendezvous numbers the nodes itself, and ignores --node-rank.
    node_rank = options.get("node_rank") if options.get("rdzv_backend", "static") == "static" else None
    node_index = _number(node_rank, env.get("NODE_RANK"), env.get("GROUP_RANK"), step.get("SLURM_NODEID"))
    task_in_terminal = env.get("SLURM_PROCID") if "SLURM_PTY_PORT" in env else None
    return Place(
        node=env.get("SLURMD_NODENAME") or socket.gethostname(),
        job=f"{step.get('SLURM_JOB_ID')}.{step['SLURM_STEP_ID']}" if step else "",
        task=_number(*map(env.get, _RANK_VARIABLES), step.get("SLURM_PROCID"), node_index, task_in_terminal),
        node_index=node_index,
        node_count=node_count,
        node_list=step.get("SLURM_STEP_NODELIST", ""),
        is_torchrun=torchrun is not None,
    )


def _step_is_the_job(env: Mapping[str, str], node_count: int | None) -> bool:
    """Slurm's variables are also inherited by commands that srun did not start as the job's tasks."""
    step = _number(env.get("SLURM_STEP_ID"))
    if step is None or step >= _FIRST_SPECIAL_STEP:
        return False
    in_a_terminal = "SLURM_PTY_PORT" in env
    # mpirun has srun start its daemons, and may start its own node's ranks without it.
    under_mpirun = "OMPI_COMM_WORLD_RANK" in env
    tasks = _number(env.get("SLURM_STEP_NUM_TASKS"))
    one_step_of_several = tasks is not None and tasks < (node_count or 0)
    return not (in_a_terminal or under_mpirun or one_step_of_several)


def _number(*candidates: object) -> int | None:
    return next((int(str(each)) for each in candidates if str(each).isdecimal()), None)


def expand_node_list(short: str) -> list[str]:
    """gpu[08-10],login is gpu08, gpu09, gpu10 and login."""
    names: list[str] = []
    for entry in re.findall(r"(?:[^,\[]|\[[^]]*])+", short):
        parts = re.split(r"\[([^]]*)]", entry)
        choices = [_numbers(part) if index % 2 else [part] for index, part in enumerate(parts)]
        names += map("".join, itertools.product(*choices))
    return names


def _numbers(ranges: str) -> list[str]:
    return [
        str(number).zfill(len(low))
        for low, high in re.findall(r"(\d+)(?:-(\d+))?", ranges)
        for number in range(int(low), int(high or low) + 1)
    ]
