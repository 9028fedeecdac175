"""The environment that all processes of a job share."""

import json
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..inrank.ddp_inrank import IMPORT_ROOT, LAUNCH_INDEX, PACKAGES, RUN_FOLDER, UNREADABLE
from .job import Job

_LAUNCHER_NAMES = {
    "RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "ROLE_RANK", "ROLE_NAME", "WORLD_SIZE",
    "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT",
    "KUBERNETES_PORT", "PL_GLOBAL_SEED", "PL_SEED_WORKERS", "LT_CLI_USED",
}  # fmt: skip
_LAUNCHER_PREFIXES = (
    "SLURM_",
    "SLURMD_",
    "SRUN_",
    "TORCHELASTIC_",
    "PET_",
    "OMPI_",
    "PMI_",
    "PMIX_",
    "LSB_",
    "JSM_",
    "DDP_REPRO_",
)
_ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "TP_SOCKET_IFNAME": "lo"}
_USUAL_PACKAGES = ("torch", "lightning", "pytorch-lightning", "lightning-fabric", "torchmetrics")


def observer_variables(folder: Path, launch: int, packages: Mapping[str, str]) -> dict[str, str]:
    modules = {**{name: name.replace("-", "_") for name in _USUAL_PACKAGES}, **packages}
    unreadable = {} if can_read_children() else {UNREADABLE: "1"}
    return {RUN_FOLDER: str(folder), LAUNCH_INDEX: str(launch), PACKAGES: json.dumps(modules), **unreadable}


@cache
def can_read_children() -> bool:
    """It takes ptrace rights, which some machines give to nobody."""
    with (
        suppress(OSError),
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as child,
    ):
        os.close(os.open(f"/proc/{child.pid}/mem", os.O_RDONLY))
        return True
    return False


def without_launcher_variables(env: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in env.items()
        if name not in _LAUNCHER_NAMES and not name.startswith(_LAUNCHER_PREFIXES)
    }


def job_environment(
    job: Job, inherited: Mapping[str, str], from_launcher: Mapping[str, str]
) -> dict[str, str]:
    # Unbuffered, or a killed rank would take its last words with it.
    defaults = {**without_launcher_variables(inherited), **_ON_LOOPBACK, "PYTHONUNBUFFERED": "1"}
    env = {
        name: value for name, value in {**defaults, **from_launcher, **job.env}.items() if value is not None
    }
    path = [
        IMPORT_ROOT,
        *job.import_path,
        env.get("PYTHONPATH", ""),
        *(job.call.import_path if job.call else ()),
    ]
    env["PYTHONPATH"] = os.pathsep.join(filter(None, path))
    return env
