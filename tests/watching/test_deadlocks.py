import ast

import pytest
import torch
import torch.distributed as dist


def innermost(outcome):
    return [rank.stack[-1].function for rank in outcome.ranks]


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [
        ("dist.barrier()", "dist.all_reduce(torch.ones(1))", ["barrier", "all_reduce"]),
        ("dist.recv(torch.ones(1), 1)", "dist.recv(torch.ones(1), 0)", ["recv", "recv"]),
        ("dist.irecv(torch.ones(1), 1).wait()", "dist.barrier()", ["<module>", "barrier"]),
        ("dist.new_group([0, 1])", "dist.barrier()", ["new_group", "barrier"]),
        ("dist.barrier()", "threading.Event().wait()", ["barrier", "wait"]),
    ],
)
def test_the_report_says_who_waits_in_what_and_where(ddp, group_script, first, second, waits):
    job = group_script(f"if rank == 0: {first}\nelse: {second}")
    outcome = ddp.run(job, ranks=2, timeout=100)
    assert [outcome.status, *(rank.status for rank in outcome.ranks)] == ["hung"] * 3
    assert outcome.cause is None
    assert f"rank 0 waits in {waits[0]} at {job}:7\n" in str(outcome)
    assert f"rank 1 waits in {waits[1]} at {job}:8\n" in str(outcome)


@pytest.mark.parametrize(("rank", "missing"), [(0, (1, 2)), (1, (0, 2))])
def test_a_rendezvous_for_ranks_that_nobody_starts(ddp, group_script, rank, missing):
    outcome = ddp.run(group_script(""), env={"RANK": rank, "WORLD_SIZE": 3}, timeout=100)
    assert (outcome.status, outcome.missing) == ("hung", missing)
    assert innermost(outcome) == ["_create_c10d_store"]
    assert "never came: nobody started" in str(outcome)


@pytest.mark.parametrize(
    ("strategy", "launcher", "bar"),
    [
        ("ddp", "script", "Rich"),
        ("ddp_fork", "script", "TQDM"),
        pytest.param("ddp_spawn", "script", "Rich", marks=pytest.mark.slow),
        pytest.param("ddp", "torchrun", "TQDM", marks=pytest.mark.slow),
    ],
)
def test_lightning_with_its_helpers_and_launchers(ddp, lightning_script, strategy, launcher, bar):
    train = lightning_script(f"""
        def step(model):
            if model.global_rank == 0:
                model.trainer.strategy.barrier()
        if __name__ == "__main__":
            bar = pl.callbacks.{bar}ProgressBar()
            fit(strategy="{strategy}", workers=1, enable_progress_bar=True, callbacks=bar)
    """)
    outcome = ddp.run(train, launcher=launcher, nodes=[2], timeout=100)
    assert outcome.status == "hung"
    assert "rank 0 waits in barrier" in str(outcome)
    assert "backward" in innermost(outcome)[1]


LOADS = "batches = iter(torch.utils.data.DataLoader({}, num_workers=1, collate_fn=list)); next(batches)"
COMPANY = {
    "text batches": LOADS.format("['x' * 100_000] * 9"),
    "array batches": "import numpy; " + LOADS.format("[numpy.zeros(100_000)] * 9"),
    "fsspec": "import fsspec.asyn; fsspec.asyn.get_loop()",
    "manager": "shared = multiprocessing.Manager().dict(a=1)",
    "pool": "pool = multiprocessing.Pool(1); pool.map(abs, [1])",
    "executor": "pool = concurrent.futures.ProcessPoolExecutor(1); pool.submit(abs, 1).result()",
    "store": "rank and dist.distributed_c10d._get_default_store().get('never')",
    "busy helper": "subprocess.Popen(['sh', '-c', 'while :; do sleep 0.05; done'])",
    "own handler": "signal.signal(signal.SIGUSR1, print)",
    "unknown library": "sys.path.append('site-packages'); import uploader",
}


@pytest.mark.parametrize("company", COMPANY)
def test_helpers_that_cannot_free_a_rank_do_not_hide_a_deadlock(ddp, script, group_script, tmp_path, company):
    uploader = """
        import threading, time
        def upload():
            while True:
                time.sleep(0.2)
        threading.Thread(target=upload, daemon=True).start()
    """
    script(uploader, name="site-packages/uploader.py")
    job = group_script(f"""
        import concurrent.futures, multiprocessing
        multiprocessing.set_start_method("fork")
        {COMPANY[company]}
        dist.recv(torch.ones(1), 1 - rank)
    """)
    assert ddp.run(job, ranks=2, timeout=60, cwd=tmp_path).status == "hung"


def test_helpers_from_a_fork_server_do_not_hide_a_deadlock(ddp, script):
    job = script(f"""
        import concurrent.futures, multiprocessing, torch, torch.distributed as dist
        if __name__ == "__main__":
            multiprocessing.set_start_method("forkserver")
            dist.init_process_group("gloo")
            {"; ".join(COMPANY[name] for name in ("text batches", "manager", "executor"))}
            dist.recv(torch.ones(1), 1 - dist.get_rank())
    """)
    assert ddp.run(job, ranks=2, timeout=60).status == "hung"


def test_where_memory_cannot_be_read_the_ranks_answer_themselves(ddp, group_script, monkeypatch):
    monkeypatch.setattr("ddp_repro.launching.variables.can_read_children", lambda: False)
    job = group_script("""
        print(len(sys._current_frames()))
        torch.multiprocessing.set_start_method("fork")
        batches = iter(torch.utils.data.DataLoader(['x' * 100_000] * 9, num_workers=1)); next(batches)
        dist.recv(torch.ones(1), 1 - rank)
    """)
    outcome = ddp.run(job, ranks=2, timeout=60)
    assert (outcome.status, innermost(outcome)) == ("hung", ["recv", "recv"])
    assert outcome.ranks[0].output.startswith("2\n")


def only_rank_zero_waits():
    if dist.get_rank() == 0:
        dist.all_reduce(torch.ones(1))


def test_a_function_that_returns_leaves_its_peer_hung(ddp):
    outcome = ddp.run(only_rank_zero_waits, ranks=2, timeout=100)
    assert [outcome.status, *(rank.status for rank in outcome.ranks)] == ["hung", "hung", "passed"]


def test_a_rank_that_sleeps_past_the_deadline_is_timed_out_with_stacks(ddp, group_script):
    job = group_script("if rank == 0: dist.barrier()\nelse: threading.Event().wait(3600)")
    outcome = ddp.run(job, ranks=2, timeout=3)
    assert (outcome.status, innermost(outcome)) == ("timed_out", ["barrier", "wait"])


def test_a_deadlock_under_a_short_timeout_ends_by_that_timeout(ddp, group_script):
    job = group_script("""
        import datetime
        group = dist.new_group(timeout=datetime.timedelta(seconds=3))
        dist.recv(torch.ones(1), 1 - rank, group)
    """)
    outcome = ddp.run(job, ranks=2)
    assert outcome.status == "failed"
    assert "Timed out waiting 3000ms" in outcome.cause.message


def pytest_generate_tests(metafunc):
    if "way" in metafunc.fixturenames:
        source = (metafunc.definition.path.parents[1] / "jobs" / "slow.py").read_text()
        ways = [node.name for node in ast.parse(source).body if getattr(node, "decorator_list", None)]
        metafunc.parametrize("way", ["starts_late", *ways])


def test_a_slow_job_is_not_hung(ddp, jobs, way):
    assert ddp.run(jobs / "slow.py", ranks=2, args=[way, 1, 1.2]).status == "passed"


def test_a_rank_that_is_started_late_by_a_shell_is_waited_for(ddp, script):
    job = script("""
        import os, subprocess, sys, torch
        if "RANK" not in os.environ:
            subprocess.Popen(["sh", "-c", 'sleep 1.5; RANK=1 exec "$@"', "-", sys.executable, __file__])
        torch.distributed.init_process_group("gloo", rank=int(os.environ.get("RANK", 0)), world_size=2)
        torch.distributed.barrier()
    """)
    outcome = ddp.run(job)
    assert (outcome.status, len(outcome.ranks)) == ("passed", 2)
