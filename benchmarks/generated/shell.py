"""The command lines that start a recipe's script, as a user would type them."""

import shlex
from pathlib import Path

from uv import find_uv_bin

from ..commands import DDP_REPRO
from .recipes import Recipe
from .scripts import SCRIPT

LOOPBACK = "127.0.0.1"
SHARED = "shared"


def wrapped_command(recipe: Recipe, python: str, folder: Path, port: int | None = None) -> list[str]:
    """Writes the shell script, if the wrapper is one."""
    command = [python, *torchrun_arguments(recipe, port), SCRIPT]
    match recipe.wrapper:
        case "bash":
            (folder / "train.sh").write_text(f"set -e\necho starting\n{shlex.join(command)}\necho done\n")
            return ["bash", "train.sh"]
        case "tee":
            return ["bash", "-c", f"{shlex.join(command)} 2>&1 | tee -a train.log"]
        case "uv":
            return [
                find_uv_bin(),
                "run",
                "--no-project",
                "--offline",
                "--python",
                python,
                "python",
                *command[1:],
            ]
        case "timeout":
            return ["timeout", "2h", *command]
    return command


def torchrun_arguments(recipe: Recipe, port: int | None) -> list[str]:
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={recipe.ranks}"]
    match recipe.launcher:
        case "torchrun":
            return [*torchrun, "--rdzv-backend=static", f"--master-addr={LOOPBACK}", f"--master-port={port}"]
        case "torchrun_standalone":
            # A private network has no route to the machine's own name.
            return [*torchrun, "--standalone", f"--local-addr={LOOPBACK}"]
    return []


def watch_script(recipe: Recipe, python: str, folder: Path, port: int) -> str:
    """Starts a watcher for each task, and waits for them all."""
    watch = [*DDP_REPRO, "watch", "--dir", SHARED, "--", *wrapped_command(recipe, python, folder, port)]
    lines = [f"export MASTER_ADDR={LOOPBACK} MASTER_PORT={port} GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=lo"]
    for variables in _tasks(recipe):
        lines.append(
            " ".join([*(f"{name}={value}" for name, value in variables.items()), shlex.join(watch), "&"])
        )
    return "\n".join([*lines, "wait", ""])


def _tasks(recipe: Recipe) -> list[dict[str, object]]:
    size = recipe.ranks
    if recipe.launcher == "env":
        job = {"WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size, "NODE_RANK": 0, "GROUP_RANK": 0}
        return [{**job, "RANK": rank, "LOCAL_RANK": rank} for rank in range(size)]
    if recipe.launcher == "slurm":
        job = {"JOB_ID": 1, "STEP_ID": 0, "JOB_NAME": "train", "NODELIST": LOOPBACK, "NNODES": 1, "NODEID": 0}
        job |= {"NTASKS": size, "NTASKS_PER_NODE": size}
        tasks = [{**job, "PROCID": rank, "LOCALID": rank} for rank in range(size)]
        return [{f"SLURM_{name}": value for name, value in task.items()} for task in tasks]
    return [{}]
