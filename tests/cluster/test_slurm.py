"""Against a real Slurm: `scripts/dev scripts/with-slurm pytest tests/cluster/test_slurm.py`."""

import json
import os
import re
import subprocess
import sys

import pytest

from ddp_repro.catalogue.index import find_bug
from ddp_repro.catalogue.symptoms import shows
from ddp_repro.cluster.merge import merge
from ddp_repro.cluster.view import read_views
from ddp_repro.launching.folder import reserved_port

pytestmark = pytest.mark.skipif("WITH_SLURM_FOLDER" not in os.environ, reason="run under scripts/with-slurm")

WATCH = [sys.executable, "-m", "ddp_repro", "watch", "--dir", "shared"]
PRINTS_VARIABLES = """
    import json, os
    print(json.dumps({k: v for k, v in os.environ.items() if k.startswith(("SLURM", "SRUN"))}))
"""
JOINS = """
import os, torch, torch.distributed as dist
rank = int(os.environ["SLURM_PROCID"])
dist.init_process_group("gloo", rank=rank, world_size=int(os.environ["SLURM_NTASKS"]))
dist.barrier()
"""


@pytest.fixture
def slurm(sandbox):
    with reserved_port() as port:
        env = {
            **sandbox.env,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "GLOO_SOCKET_IFNAME": "lo",
        }

        def start(options, *command, **variables):
            return subprocess.Popen(
                [*options.split(), *map(str, command)],
                env={**env, **variables},
                cwd=sandbox.cwd,
                stdout=subprocess.PIPE,
                text=True,
            )

        yield start
    subprocess.run(["scancel", "--me"], check=True)


LEFT_OUT = {"SLURM_TASK_PID", "SLURM_SRUN_COMM_PORT", "SLURM_STEP_LAUNCHER_PORT", "SLURM_WORKING_CLUSTER"}
OF_THE_SITE = re.compile(r"JOB_?ID|NODELIST|NODENAME|TOPOLOGY_ADDR$|CPUS|PARTITION|CLUSTER_NAME")


@pytest.mark.parametrize(
    ("nodes", "options"),
    [([2], "-N1 --ntasks-per-node=2"), ([2, 2], "-N2 --ntasks-per-node=2"), ([2, 1], "-N2 -n3")],
)
def test_the_slurm_launcher_sets_what_srun_sets(ddp, script, slurm, nodes, options):
    job = script(PRINTS_VARIABLES)
    # A file for each task: srun mixes lines that are longer than 1 KB.
    slurm(f"srun -J ddp-repro --output=%t.json {options}", sys.executable, job).communicate()
    real = [json.loads(file.read_text()) for file in sorted(job.parent.glob("*.json"))]
    ours = ddp.run(job, launcher="slurm", nodes=nodes, cwd=job.parent).ranks
    for expected, found in zip(real, (json.loads(rank.output) for rank in ours), strict=True):
        assert found.keys() == expected.keys() - LEFT_OUT - {"SLURM_CONF"}
        names = [name for name in found if not OF_THE_SITE.search(name)]
        assert {name: found[name] for name in names} == {name: expected[name] for name in names}


BATCH = "sbatch --wait --quiet -J train -N1 --ntasks-per-node=2 batch.sh"


@pytest.mark.parametrize(
    ("bug_id", "case", "options", "variables"),
    [
        ("stray_local_rank", "reported", "srun -J bash -N1 -n1", {"LOCAL_RANK": "0"}),
        ("stray_local_rank", "slurm_without_srun", BATCH, {}),
        ("stray_local_rank", "slurm_one_task", "srun -J train -n1", {}),
        ("stray_local_rank", "slurm_one_task_per_node", "srun -J train -N1 --ntasks-per-node=1", {}),
        ("stray_local_rank", "slurm_interactive", "srun -J interactive -n1", {}),
        ("slurm_overwrites_master_addr", "reported", "srun -J train -N1 --ntasks-per-node=2", {}),
        ("torchrun_inside_slurm", "reported", "srun -J train -n1", {}),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_slurm_repro_gets_the_same_verdict(sandbox, slurm, bug_id, case, options, variables):
    bug = find_bug(bug_id)
    (sandbox.cwd / "batch.sh").write_text('#!/bin/sh\nexec "$@"\n')
    torchrun = ["-m", "torch.distributed.run", "--nproc_per_node=2"] * bug_id.startswith("torchrun")
    command = [sys.executable, *torchrun, bug.script]
    slurm(options, *WATCH, "--end-hung=1", "--", *command, **variables).communicate()
    real = merge(read_views(sandbox.cwd / "shared"), now=0)
    simulated = json.loads(sandbox.cli("run", bug_id, "--case", case, "--json").stdout)
    is_shown = any(shows(real, each.symptom) for each in bug.cases_named(case))
    assert (real.status, is_shown) == (simulated["status"], simulated["verdict"] == "reproduced"), real


def test_the_first_failure_is_named_with_its_node(script, slurm, inspect):
    job = script("assert rank == 0, 'boom'\ndist.barrier()", preamble=JOINS)
    slurm("srun -N2 --kill-on-bad-exit", *WATCH, "--", sys.executable, job).communicate()
    outcome = inspect()
    assert (outcome["cause"]["rank"], outcome["cause"]["message"]) == (1, "boom")
    assert [rank["node"] for rank in outcome["ranks"]] == ["node1", "node2"]


def test_a_hang_is_told_during_the_job_and_after_scancel(sandbox, script, slurm, inspect):
    job = script("dist.all_reduce(torch.ones(1)) if rank == 0 else dist.barrier()", preamble=JOINS)
    srun = slurm("srun -N2", *WATCH, "--", sys.executable, job)
    inspect(lambda outcome: outcome["status"] == "hung")
    assert srun.poll() is None
    subprocess.run(["scancel", "--me"], check=True)
    srun.communicate()
    report = sandbox.cli("inspect", "shared").stdout
    assert report.startswith("hung")
    assert "rank 0 (on node1) waits in all_reduce" in report
    assert "rank 1 (on node2) waits in barrier" in report


def test_a_node_whose_task_never_starts_is_named(script, slurm, inspect):
    only_the_first = ["sh", "-c", '[ "$SLURM_PROCID" = 1 ] || exec "$@"', "sh"]
    job = script("", preamble=JOINS)
    slurm(
        "srun -N2 --wait=0", *only_the_first, *WATCH, "--end-hung=1", "--", sys.executable, job
    ).communicate()
    outcome = inspect()
    assert (outcome["status"], outcome["missing"], outcome["missing_nodes"]) == ("hung", [1], ["node2"])


def test_a_torchrun_job_with_a_step_for_each_node_is_one_job(sandbox, group_script, slurm, inspect):
    job = group_script("assert rank == 0, 'boom'\ndist.barrier()")
    with reserved_port() as port:
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", f"--master_port={port}"]
        steps = [
            slurm(f"srun -N1 -w node{node + 1}", *WATCH, "--", *torchrun, f"--node_rank={node}", job)
            for node in (0, 1)
        ]
        for step in steps:
            step.communicate()
    outcome = inspect()
    assert (outcome["cause"]["rank"], outcome["missing_nodes"]) == (1, [])
    assert [rank["node"] for rank in outcome["ranks"]] == ["node1", "node2"]
