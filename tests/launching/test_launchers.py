import ipaddress
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch
import torch.distributed as dist

from ddp_repro.cluster.place import expand_node_list, find_place


@pytest.mark.parametrize(
    "launcher", ["script", "env", pytest.param("torchrun", marks=pytest.mark.slow), "slurm"]
)
def test_lightning_trains_on_two_nodes(ddp, lightning_script, launcher):
    train = lightning_script("""
        trainer = fit(devices=1, num_nodes=2)
        print("node", trainer.node_rank, type(trainer.strategy.cluster_environment).__name__)
    """)
    outcome = ddp.run(train, launcher=launcher, nodes=[1, 1])
    environment = {"torchrun": "TorchElastic", "slurm": "SLURM"}.get(launcher, "Lightning")
    assert outcome.status == "passed"
    assert [(rank.rank, rank.world_size, rank.backend) for rank in outcome.ranks] == [
        (0, 2, "gloo"),
        (1, 2, "gloo"),
    ]
    for rank in outcome.ranks:
        assert f"node {rank.rank} {environment}Environment" in rank.output
    assert outcome.versions["torch"] == torch.__version__


def local_rank_and_sum():
    total = torch.tensor(dist.get_rank() + 1)
    dist.all_reduce(total)
    return int(os.environ.get("LOCAL_RANK") or os.environ["SLURM_LOCALID"]), total.item()


@pytest.mark.parametrize("launcher", ["env", pytest.param("torchrun", marks=pytest.mark.slow), "slurm"])
def test_uneven_nodes_form_one_group(ddp, launcher):
    assert ddp.run(local_rank_and_sum, launcher=launcher, nodes=[2, 1]).values == [(0, 6), (1, 6), (0, 6)]


def test_the_slurm_launcher_gives_what_watch_reads(ddp, script):
    job = script("import json, os; print(json.dumps(dict(os.environ)))")
    tasks = [json.loads(rank.output) for rank in ddp.run(job, launcher="slurm", nodes=[1, 1, 2]).ranks]
    places = [find_place(["python"], task) for task in tasks]
    assert [(place.task, place.node_index) for place in places] == [(0, 0), (1, 1), (2, 2), (3, 2)]
    assert [place.node for place in places[:3]] == expand_node_list(places[0].node_list)
    assert (tasks[3]["SLURM_TASKS_PER_NODE"], tasks[3]["SLURM_GTIDS"]) == ("1(x2),2", "2,3")


@pytest.mark.parametrize("strategy", ["ddp", "ddp_fork", pytest.param("ddp_spawn", marks=pytest.mark.slow)])
def test_the_outcome_covers_ranks_that_lightning_starts(ddp, lightning_script, strategy):
    train = lightning_script(f"""
        def step(model):
            print("I am", model.global_rank)
        if __name__ == "__main__":
            fit(strategy="{strategy}", workers=1)
    """)
    outcome = ddp.run(train)
    assert outcome.status == "passed"
    assert outcome.warm
    assert [(rank.rank, rank.world_size, rank.exit_code) for rank in outcome.ranks] == [(0, 2, 0), (1, 2, 0)]
    assert "I am 1" in outcome.ranks[1].output
    assert "I am 1" not in outcome.ranks[0].output


def test_ranks_that_never_form_one_group_fail(ddp, script):
    outcome = ddp.run(script("import torch"), ranks=2)
    assert (outcome.status, outcome.cause.type) == ("failed", "NotOneGroup")


def test_a_program_without_torch_needs_no_group(ddp, script):
    assert ddp.run(script("pass"), ranks=2).status == "passed"


def test_stray_launcher_variables_are_dropped_and_given_ones_kept(ddp, script, monkeypatch):
    for name in (
        "LOCAL_RANK",
        "SLURM_NTASKS",
        "SLURMD_NODENAME",
        "TORCHELASTIC_RUN_ID",
        "WORLD_SIZE",
        "LT_CLI_USED",
        "LT_DEVICES",
        "ORDINARY",
    ):
        monkeypatch.setenv(name, "7")
    show = script("import os; print(*sorted(name for name, value in os.environ.items() if value == '7'))")
    assert ddp.run(show, env={"NODE_RANK": 7}).ranks[0].output == "LT_DEVICES NODE_RANK ORDINARY\n"


def test_arguments_reach_the_script_as_text(ddp, script):
    args = ["--n", "a b", "$(true)", "", "é"]
    outcome = ddp.run(script("import sys; print(sys.argv[1:])"), launcher="torchrun", ranks=1, args=args)
    assert outcome.ranks[0].output == f"{args}\n"


def test_runs_at_the_same_time_do_not_collide(ddp):
    with ThreadPoolExecutor(2) as pool:
        outcomes = pool.map(lambda _: ddp.run(local_rank_and_sum, ranks=2), range(8))
    assert [outcome.values for outcome in outcomes] == [[(0, 3), (1, 3)]] * 8


def listening_addresses():
    return {each.laddr.ip for each in psutil.Process().net_connections() if each.status == "LISTEN"}


def test_ranks_listen_on_loopback_only(ddp):
    addresses = set.union(*ddp.run(listening_addresses, ranks=2).values)
    assert addresses
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses)


def test_the_jobs_own_sitecustomize_still_runs(ddp, script):
    folder = script("print('customized')", name="site/sitecustomize.py").parent
    outcome = ddp.run(script("import sys; print(sys.path[1])"), env={"PYTHONPATH": folder})
    assert outcome.ranks[0].output == f"customized\n{folder}\n"


def test_the_controller_never_imports_torch(group_script):
    job = group_script("")
    code = "import sys; from ddp_repro import cli; print(cli.main(), 'torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, "run", job, "--ranks", "1"], text=True)
    assert output.endswith("0 False\n")
