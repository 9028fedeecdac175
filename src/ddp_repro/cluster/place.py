"""Where in its job one watched command stands, as its launcher tells."""

import itertools
import os
import re
import socket
from collections.abc import Mapping, Sequence

from msgspec import Struct

_TORCHRUN = ("torchrun", "torch.distributed.run", "torch.distributed.launch")
_RANK_VARIABLES = ("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")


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
    is_torchrun = any(os.path.basename(word) in _TORCHRUN for word in command)
    in_step = "SLURM_STEP_ID" in env
    options = " ".join(command) * is_torchrun
    node_index = _number(_option("node[-_]rank", options), env.get("NODE_RANK"), env.get("SLURM_NODEID"))
    ranks = (env.get(name) for name in _RANK_VARIABLES if in_step or not name.startswith("SLURM"))
    return Place(
        node=env.get("SLURMD_NODENAME") or socket.gethostname(),
        job=f"{env.get('SLURM_JOB_ID')}.{env['SLURM_STEP_ID']}" if in_step else "",
        task=_number(*ranks, node_index),
        node_index=node_index,
        node_count=_number(_option("nnodes", options)),
        node_list=env.get("SLURM_STEP_NODELIST", ""),
        is_torchrun=is_torchrun,
    )


def _option(name: str, command: str) -> str | None:
    """Of a range such as --nnodes 2:4, the least."""
    found = re.search(rf"--{name}[= ](\d+)", command)
    return found[1] if found else None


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
