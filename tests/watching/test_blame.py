import pytest
from packaging.version import Version


def test_a_child_that_fails_after_training_fails_the_job(ddp, lightning_script):
    outcome = ddp.run(lightning_script("assert fit().global_rank == 0, 'late'"))
    assert (outcome.status, outcome.cause.rank, outcome.cause.message) == ("failed", 1, "late")
    assert [rank.exit_code for rank in outcome.ranks] == [0, 1]


@pytest.mark.parametrize("strategy", ["ddp", "ddp_fork", "ddp_spawn"])
def test_the_rank_that_raised_is_blamed_not_its_launcher(ddp, lightning_script, strategy):
    train = lightning_script(f"""
        def step(model):
            assert model.global_rank == 0, "mine"
        if __name__ == "__main__":
            fit(strategy="{strategy}")
    """)
    outcome = ddp.run(train)
    assert (outcome.cause.rank, outcome.cause.type, outcome.cause.stack[-1].function) == (
        1,
        "AssertionError",
        "step",
    )
    assert outcome.ranks[0].echo


def test_an_echo_that_is_recorded_first_is_not_the_cause(ddp, group_script):
    job = group_script("""
        if rank == 1:
            dist.destroy_process_group()
            time.sleep(1)
            raise ValueError("the real fault")
        dist.barrier()
    """)
    outcome = ddp.run(job, ranks=2)
    assert outcome.ranks[0].seconds < outcome.ranks[1].seconds
    assert (outcome.cause.rank, outcome.ranks[0].echo) == (1, True)
    assert str(outcome).index("the real fault") < str(outcome).index("rank 0 then failed")


@pytest.mark.parametrize(
    "wrapping",
    ["raise ValueError('no sync') from error", "raise ValueError('no sync') from None", "sys.exit(2)"],
)
@pytest.mark.parametrize(
    "fault", ["RuntimeError('data server: Connection refused')", "BrokenPipeError(32, 'Broken pipe')"]
)
def test_a_ranks_own_lost_connection_is_no_echo_and_a_wrapped_echo_is_one(ddp, group_script, fault, wrapping):
    job = group_script(f"""
        if rank == 1:
            dist.destroy_process_group()
            time.sleep(0.3)
            raise {fault}
        try:
            dist.barrier()
        except RuntimeError as error:
            {wrapping}
    """)
    outcome = ddp.run(job, ranks=2)
    assert (outcome.cause.rank, [rank.echo for rank in outcome.ranks]) == (1, [True, False])


@pytest.mark.parametrize("launcher", ["env", pytest.param("torchrun", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("leaving", "lines"), [("sys.exit(0)", [7]), ("os._exit(0)", [7]), ("pass", [])])
def test_a_rank_that_leaves_early_is_the_cause(ddp, group_script, launcher, leaving, lines):
    job = group_script(f"if rank == 1: {leaving}\nelse: dist.barrier()")
    outcome = ddp.run(job, ranks=2, launcher=launcher)
    assert (outcome.status, outcome.cause.rank, outcome.cause.type) == ("failed", 1, "LeftEarly")
    assert [frame.line for frame in outcome.cause.stack] == lines


@pytest.mark.slow
def test_a_wrapper_that_passes_an_exit_code_on_is_not_the_cause(ddp, script, group_script):
    job = group_script("if rank == 0: dist.barrier()")
    wrapper = f"""
        import os, subprocess, sys
        port = os.environ["MASTER_PORT"]
        flags = ["--nproc_per_node=2", "--master_addr=127.0.0.1", "--master_port=" + port]
        sys.exit(subprocess.call([sys.executable, "-m", "torch.distributed.run", *flags, "{job}"]))
    """
    cause = ddp.run(script(wrapper, name="wrapper.py")).cause
    assert (cause.rank, cause.type) == (1, "LeftEarly")


def test_a_rank_that_leaves_before_the_rendezvous_is_the_cause(ddp, script):
    job = script(
        "import os, torch\nif os.environ['RANK'] == '0': torch.distributed.init_process_group('gloo')"
    )
    outcome = ddp.run(job, ranks=2, timeout=100)
    assert (outcome.status, outcome.cause.rank, outcome.cause.type) == ("hung", 1, "LeftEarly")


WORK = """
    import contextlib
    def work():
        if rank == 1:
            open("labels.csv")
        dist.recv(torch.ones(1), 1)
    @contextlib.contextmanager
    def together():
        try: yield
        finally: dist.barrier()
    class Together:
        def __enter__(self): pass
        def __exit__(self, *error): dist.barrier()
"""


@pytest.mark.parametrize(
    "holding",
    [
        "try: work()\n    finally: dist.barrier()",
        "try: work()\n    except OSError:\n        dist.barrier()\n        raise",
        "with together():\n        work()",
        "with Together():\n        work()\n        pass",
    ],
)
def test_an_exception_that_a_barrier_holds_up_comes_first(ddp, group_script, holding):
    outcome = ddp.run(group_script(f"{WORK}    {holding}"), ranks=2, timeout=100)
    assert (outcome.status, outcome.cause.rank, outcome.cause.stack[-1].function) == ("hung", 1, "work")
    headline = str(outcome).partition("\n")[0]
    assert headline.endswith("rank 1: FileNotFoundError: [Errno 2] No such file or directory: 'labels.csv'")


def test_an_exception_that_is_coped_with_is_only_mentioned(ddp, group_script):
    outcome = ddp.run(group_script(f"{WORK}    try: work()\n    except OSError: dist.barrier()"), ranks=2)
    assert (outcome.status, outcome.cause) == ("hung", None)
    assert outcome.ranks[1].note.startswith("while handling FileNotFoundError")


def test_a_held_up_exception_is_the_cause_also_when_the_peer_gives_up(ddp, group_script):
    job = group_script("""
        import datetime
        hasty = dist.new_group(timeout=datetime.timedelta(seconds=1))
        try:
            assert rank == 0, "mine"
            dist.barrier(hasty)
        finally:
            if rank == 1:
                dist.barrier()
    """)
    outcome = ddp.run(job, ranks=2)
    assert (outcome.status, outcome.cause.rank, outcome.cause.message) == ("failed", 1, "mine")


def test_under_torchrun_the_rank_is_blamed_not_those_it_ends(ddp, script):
    job = script("import os, time\nif os.environ['RANK'] == '1': os._exit(7)\ntime.sleep(600)")
    outcome = ddp.run(job, launcher="torchrun", ranks=2)
    assert (outcome.cause.rank, outcome.ranks[1].exit_code) == (1, 7)
    assert (outcome.ranks[0].signal, outcome.ranks[0].echo) == ("SIGTERM", True)


@pytest.mark.parametrize("warm", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["warm", "cold"])
def test_a_child_that_dies_before_the_rendezvous(ddp, lightning_script, warm):
    """Lightning's pull request 18218. Give --ddp-python to see the releases before it."""
    outcome = ddp.run(
        lightning_script("if os.environ.get('LOCAL_RANK') == '1': os._exit(3)\nfit()"), warm=warm
    )
    waiting, dead = outcome.ranks
    assert (outcome.status, outcome.cause.rank, dead.exit_code) == ("failed", 1, 3)
    if Version(outcome.versions["lightning"]) < Version("2.1"):
        assert (waiting.status, waiting.stack[-1].function) == ("hung", "_create_c10d_store")
    else:
        assert (waiting.status, waiting.signal, waiting.echo) == ("failed", "SIGKILL", True)
        assert waiting.killed_by.file.endswith("subprocess_script.py")
        assert waiting.seconds > dead.seconds


def test_a_failure_outranks_a_peer_that_still_works(ddp, script):
    job = script("import os, time\nassert os.environ['RANK'] == '0'\ntime.sleep(600)")
    outcome = ddp.run(job, ranks=2)
    assert [outcome.status, *(rank.status for rank in outcome.ranks)] == ["failed", "timed_out", "failed"]


def test_a_parent_that_fails_after_its_ranks_passed(ddp, lightning_script):
    outcome = ddp.run(lightning_script("fit(strategy='ddp_fork')\nraise KeyError('afterwards')"))
    assert [rank.status for rank in outcome.ranks] == ["passed", "passed"]
    assert (outcome.status, outcome.cause.rank, outcome.cause.type) == ("failed", None, "KeyError")


def test_a_helper_that_fails_is_the_scripts_business(ddp, script):
    job = script("import subprocess, sys; subprocess.run([sys.executable, '-c', '1 / 0'])")
    outcome = ddp.run(job, ranks=2)
    assert (outcome.status, len(outcome.ranks)) == ("passed", 2)


def test_an_exception_survives_a_replaced_excepthook(ddp, script):
    outcome = ddp.run(script("import sys\nsys.excepthook = lambda *arguments: None\nraise KeyError(1)"))
    assert (outcome.cause.type, outcome.cause.stack[-1].line) == ("KeyError", 3)


def test_an_exit_that_is_caught_is_no_failure(ddp, script):
    job = script("""
        import contextlib, sys
        with contextlib.suppress(SystemExit):
            try:
                1 / 0
            except Exception:
                sys.exit(1)
    """)
    assert ddp.run(job).status == "passed"


@pytest.mark.parametrize(("ending", "status"), [("pass", "passed"), ("raise SystemExit(1)", "failed")])
def test_an_abort_in_shutdown_is_shown_apart_from_the_verdict(ddp, group_script, ending, status):
    # torch's own abort comes only now and then; this one comes at the same stage, every time.
    job = group_script(f"""
        class Aborts:
            def __del__(self, abort=os.abort):
                abort()
        sys.aborts = Aborts()
        {ending}
    """)
    outcome = ddp.run(job, ranks=1, warm=False)
    assert (outcome.status, outcome.ranks[0].signal) == (status, "SIGABRT")
    assert ("aborted while Python shut down" in str(outcome)) == (status == "passed")
