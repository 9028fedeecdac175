import pytest
from hypothesis import find, given, settings

from ddp_repro.strategies import launcher_variables


def test_bug(repro, case):
    repro.check(case)


def test_workaround(repro, case):
    repro.check_workaround(case)


@pytest.mark.parametrize("env", [{}, {"SLURM_JOB_NAME": "bash", "SLURM_NTASKS": "1"}], ids=["clean", "bash"])
def test_without_local_rank_both_ranks_train(repro, env):
    outcome = repro.run(env=env)
    assert outcome.status == "passed", outcome
    assert [rank.world_size for rank in outcome.ranks] == [2, 2]


def test_srun_with_a_task_for_each_device_trains_on_both(repro):
    outcome = repro.run(launcher="slurm", nodes=[2])
    assert outcome.status == "passed", outcome


@settings(max_examples=6)
@given(env=launcher_variables())
def test_workaround_holds_for_any_variables(repro, env):
    outcome = repro.run(env=env, workaround=True)
    assert outcome.status == "passed", outcome


def test_smallest_hang_in_an_interactive_job(repro):
    def run_in_bash_job(env):
        return repro.run(env={**env, "SLURM_JOB_NAME": "bash"})

    smallest = find(launcher_variables(max_ranks=1), lambda env: run_in_bash_job(env).status != "passed")
    assert smallest == {"LOCAL_RANK": "0"}
    assert repro.shows_bug(run_in_bash_job(smallest))
