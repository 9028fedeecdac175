from contextlib import closing

import psutil
import pytest

from ddp_repro.launching import servers as servers_module
from ddp_repro.launching.job import make_job
from ddp_repro.launching.servers import Servers
from ddp_repro.run import run


@pytest.fixture
def run_with_servers(script, monkeypatch):
    """Runs on a stand-in for torch that imports at once: these tests are about the servers alone."""
    monkeypatch.setattr(servers_module, "MOST_SERVERS", 3)
    job = script("import os, torch; print(os.getppid())")
    fake = script(
        "import types\ndefault_generator = types.SimpleNamespace(seed=int)", name="lib/torch/__init__.py"
    )
    with closing(Servers()) as servers:

        def run_once(ranks=1, **env):
            env["PYTHONPATH"] = fake.parents[1]
            outcome = run(make_job(job, ranks=ranks, env=env, timeout=60), servers)
            assert outcome.status == "passed", outcome
            return outcome

        run_once.servers = servers
        yield run_once


def branch_of(outcome):
    return psutil.Process(int(outcome.ranks[0].output))


@pytest.mark.parametrize("victim", ["branch", "trunk"])
def test_a_server_that_died_is_replaced(run_with_servers, victim):
    branch = branch_of(run_with_servers())
    (branch if victim == "branch" else branch.parent()).kill()
    run_with_servers()
    outcome = run_with_servers()
    assert outcome.warm
    assert branch_of(outcome) != branch


def test_servers_are_bounded_and_end_with_their_owner(run_with_servers):
    branches = [branch_of(run_with_servers(OMP_NUM_THREADS=threads)) for threads in range(1, 6)]
    assert [branch.is_running() for branch in branches] == [False, False, True, True, True]
    run_with_servers.servers.close()
    assert not any(branch.is_running() for branch in branches)


def test_ranks_beyond_the_bound_start_cold(run_with_servers):
    assert [rank.warm for rank in run_with_servers(ranks=4).ranks] == [True, True, True, False]


def test_a_server_has_no_address_to_reach_it_by(run_with_servers):
    branch = branch_of(run_with_servers())
    connections = branch.net_connections("all") + branch.parent().net_connections("all")
    assert connections
    assert not any(connection.laddr for connection in connections)


def test_open_files_do_not_grow(run_with_servers):
    branch = branch_of(run_with_servers())
    holders = [psutil.Process(), branch.parent(), branch]
    before = [process.num_fds() for process in holders]
    for _ in range(20):
        run_with_servers()
    assert [process.num_fds() for process in holders] == before


def test_a_branch_is_reused_although_torchs_import_sets_a_variable(run_with_servers, tmp_path):
    with (tmp_path / "lib/torch/__init__.py").open("a") as torch:
        torch.write("\nimport os; os.environ['TORCHINDUCTOR_CACHE_DIR'] = 'cache'")
    unset = {"TORCHINDUCTOR_CACHE_DIR": None}
    assert branch_of(run_with_servers(**unset)) == branch_of(run_with_servers(**unset))


def test_a_job_that_a_server_refuses_runs_cold_and_the_next_gets_a_server_of_its_own(
    run_with_servers, tmp_path
):
    with (tmp_path / "lib/torch/__init__.py").open("a") as torch:
        torch.write("\nimport os; os.environ.get('READ_AT_IMPORT')")
    assert [run_with_servers(READ_AT_IMPORT=value).warm for value in "abb"] == [True, False, True]
