"""The variables that srun gives a task, as Slurm 22.05 sets them.

Left out are SLURM_TASK_PID, which is not known before the task starts, and those that lead to a daemon:
SLURM_SRUN_COMM_PORT, SLURM_STEP_LAUNCHER_PORT and SLURM_WORKING_CLUSTER.
"""

import os
import pwd
import re
import socket
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

_NAME = "ddp-repro"


def task_variables(
    sizes: Sequence[int], node: int, local_rank: int, job_id: int, folder: Path
) -> dict[str, object]:
    """`sizes` is the number of tasks on each node, and `folder` is where the job was submitted."""
    names = [f"127.0.0.{index + 1}" for index in range(len(sizes))]  # distinct, yet all on loopback
    first_rank, cpus = sum(sizes[:node]), max(len(os.sched_getaffinity(0)), *sizes)
    values = {
        "JOB_ID JOBID": job_id,
        "STEP_ID STEPID PRIO_PROCESS": 0,
        "JOB_NAME JOB_PARTITION CLUSTER_NAME": _NAME,
        "JOB_UID": os.getuid(),
        "JOB_GID": os.getgid(),
        "JOB_USER": _user(),
        "SUBMIT_DIR": folder,
        "SUBMIT_HOST": socket.gethostname(),
        "UMASK": _umask(),
        "LAUNCH_NODE_IPADDR SRUN_COMM_HOST": names[0],
        "NODELIST JOB_NODELIST STEP_NODELIST": ",".join(names),
        "NNODES JOB_NUM_NODES STEP_NUM_NODES": len(sizes),
        "NTASKS NPROCS STEP_NUM_TASKS": sum(sizes),
        "TASKS_PER_NODE STEP_TASKS_PER_NODE": _folded(sizes),
        "JOB_CPUS_PER_NODE": _folded([cpus] * len(sizes)),
        "CPUS_ON_NODE": cpus,
        "NODEID": node,
        "TOPOLOGY_ADDR": names[node],
        "TOPOLOGY_ADDR_PATTERN": "node",
        "GTIDS": ",".join(map(str, range(first_rank, first_rank + sizes[node]))),
        "PROCID": first_rank + local_rank,
        "LOCALID": local_rank,
    }
    if len(set(sizes)) == 1:  # srun --ntasks-per-node
        values["NTASKS_PER_NODE"] = sizes[0]
    variables = {f"SLURM_{name}": value for alike, value in values.items() for name in alike.split()}
    return {**variables, "SLURMD_NODENAME": names[node], "SRUN_DEBUG": 3}


def _folded(counts: Sequence[int]) -> str:
    """2, 2 and 1 are 2(x2),1."""
    runs = [(count, len(list(run))) for count, run in groupby(counts)]
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in many containers
        return "nobody"


def _umask() -> str:
    # os.umask() reads it only by changing it, for every thread.
    found = re.search(r"Umask:\s*(\d+)", Path("/proc/self/status").read_text(errors="replace"))
    return found[1] if found else "0022"
