"""What fails a job, and what does not."""

import os
import sys

import pytest

CHILDREN = """\
import multiprocessing, os, signal, sys, time
def crashes(): raise KeyError("label")
def exits(): sys.exit(3)
def sleeps(): time.sleep(60)
def dies(): os.kill(os.getpid(), signal.SIGKILL)
class Crashing(multiprocessing.Process):
    def run(self): crashes()
def start(target=None, kind=multiprocessing.Process, **options):
    child = kind(target=target, **options)
    child.start()
    return child
"""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("start(crashes).join()", "KeyError"),
        ("start(crashes)", "KeyError"),
        ("start(kind=Crashing).join()", "KeyError"),
        ("start(dies).join()", "SIGKILL"),
        ("start(exits).join()", "SystemExit"),
        ("child = start(crashes); child.join(); print(child.exitcode)", None),
        ("child = start(sleeps); child.terminate(); child.join()", None),
        ("start(sleeps, daemon=True)", None),
        ("with multiprocessing.Pool(1) as pool: pool.apply_async(crashes).wait()", None),
    ],
)
@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_child_fails_the_job_unless_its_parent_dealt_with_it(ddp, script, body, cause, method):
    main = f"if __name__ == '__main__':\n    multiprocessing.set_start_method({method!r})\n    {body}"
    outcome = ddp.run(script(main, preamble=CHILDREN), timeout=30)
    assert (outcome.status, outcome.cause and outcome.cause.type) == ("failed" if cause else "passed", cause)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_child_that_dies_as_it_imports_the_script_fails_the_job(ddp, script, method):
    unguarded = f"start(nothing, multiprocessing.get_context({method!r}).Process).join()"
    outcome = ddp.run(script(f"def nothing(): pass\n{unguarded}", preamble=CHILDREN))
    assert outcome.status == "failed", outcome


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_that_was_to_be_a_rank_is_blamed_as_one(ddp, script, method):
    job = script(f"""
        import multiprocessing, sys, torch
        def work(rank):
            assert rank == 0, "mine"
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            children = [context.Process(target=work, args=[n]) for n in (0, 1)]
            for child in children: child.start()
            for child in children: child.join()
            sys.exit(max(child.exitcode for child in children))
    """)
    cause = ddp.run(job).cause
    assert (cause.rank, cause.message) == (1, "mine")


@pytest.mark.parametrize(
    "printing",
    [
        "try: 1 / 0\nexcept Exception: sys.excepthook(*sys.exc_info())",
        "ctypes.pythonapi.PyRun_SimpleString(b'1 / 0')",  # as NumPy does for a module built for NumPy 1
    ],
)
def test_a_printed_traceback_is_no_failure(ddp, script, printing):
    outcome = ddp.run(script(f"import ctypes, sys\n{printing}"))
    assert (outcome.status, "ZeroDivisionError" in outcome.ranks[0].output) == ("passed", True)
    assert ddp.run(script(f"import ctypes, sys\n{printing}\nsys.exit(4)")).cause.type == "SystemExit"


@pytest.mark.parametrize("command", [["no-such-tool"], ["true", None]])
def test_a_child_that_could_not_be_started_is_no_rank(ddp, script, command):
    job = script(f"""
        import contextlib, os, subprocess
        with contextlib.suppress(FileNotFoundError, TypeError):
            subprocess.run({command}, env=dict(os.environ, LOCAL_RANK="7"))
    """)
    outcome = ddp.run(job)
    assert (outcome.status, len(outcome.ranks)) == ("passed", 1), outcome


RANKS = """\
import multiprocessing, os, sys, time, torch, torch.distributed as dist
def join(rank, name="first"):
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/{name}", rank=rank, world_size=2)
    dist.barrier()
"""


@pytest.mark.parametrize(
    ("failing", "cause"),
    [("raise KeyError", (1, "KeyError")), ("dist.barrier()", (0, "SIGKILL"))],
    ids=["its own", "an echo"],
)
def test_a_rank_that_is_ended_on_its_way_out_keeps_its_error(ddp, script, tmp_path, failing, cause):
    body = f"""
        def work(rank):
            join(rank)
            if rank == 0:
                dist.destroy_process_group()
                while not os.path.exists("leaving"): time.sleep(0.01)
                os.kill(os.getpid(), 9)
            try:
                try: {failing}
                except Exception: sys.exit(1)
            finally:
                open("leaving", "w")
                time.sleep(60)
        torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
    """
    outcome = ddp.run(script(body, preamble=RANKS), cwd=tmp_path, timeout=60)
    assert (outcome.cause.rank, outcome.cause.type) == cause, outcome


def test_ending_a_pool_of_ranks_is_no_failure(ddp, script, tmp_path):
    job = script(
        "with multiprocessing.get_context('fork').Pool(2) as pool: pool.map(join, [0, 1], 1)", preamble=RANKS
    )
    outcome = ddp.run(job, cwd=tmp_path)
    assert (outcome.status, len(outcome.ranks)) == ("passed", 2)


def test_a_second_and_smaller_group_is_no_failure(ddp, group_script):
    job = group_script("""
        dist.destroy_process_group()
        if rank == 1:
            dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    """)
    outcome = ddp.run(job, ranks=2)
    assert (outcome.status, [(rank.rank, rank.world_size) for rank in outcome.ranks]) == (
        "passed",
        [(0, 2), (1, 2)],
    )


@pytest.mark.slow
@pytest.mark.parametrize(("failures", "status"), [(1, "passed"), (2, "failed")])
def test_torchrun_may_restart_the_ranks(ddp, script, tmp_path, failures, status):
    body = f"""
        attempt, rank = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), int(os.environ["RANK"])
        assert rank == 0 or attempt >= {failures}, attempt
        time.sleep(4 * attempt)  # longer than a failed job is given
        join(rank, attempt)
    """
    options = {"launcher": "torchrun", "ranks": 2, "env": {"PET_MAX_RESTARTS": 1}, "cwd": tmp_path}
    outcome = ddp.run(script(body, preamble=RANKS), **options)
    assert (outcome.status, outcome.ranks[1].note) == (status, "restarted after AssertionError: 0")
    assert (outcome.cause and outcome.cause.message) == (None if status == "passed" else "1")


def test_a_parent_may_spawn_its_ranks_again(ddp, script, tmp_path):
    body = """
        def work(rank, size):
            join(rank, size)
            assert rank == 0 or size == 8, "out of memory"
            dist.barrier()
        for size in (16, 8):
            try:
                torch.multiprocessing.start_processes(work, [size], nprocs=2, start_method="fork")
            except torch.multiprocessing.ProcessRaisedException:
                pass
    """
    assert ddp.run(script(body, preamble=RANKS), cwd=tmp_path).status == "passed"


TERMINATE = "subprocess.run(['sh', '-c', f'kill {os.getpid()}'])"


@pytest.mark.parametrize("warm", [True, False])
@pytest.mark.parametrize(
    ("handler", "sending", "cause"),
    [
        ("sys.exit(0)", TERMINATE, "SIGTERM"),
        ("steps.clear()", TERMINATE, "SIGTERM"),
        ("sys.exit(0)", "os.kill(os.getpid(), signal.SIGTERM)", "SIGTERM"),
        ("print('handled')", "signal.raise_signal(signal.SIGTERM)", None),
    ],
)
def test_a_job_that_sigterm_stopped_has_not_passed(ddp, script, handler, sending, cause, warm):
    job = script(f"""
        import os, signal, subprocess, sys
        steps = [1, 2]
        signal.signal(signal.SIGTERM, lambda *arguments: {handler})
        for step in steps:
            {sending}
    """)
    outcome = ddp.run(job, warm=warm)
    assert (outcome.status, outcome.cause and outcome.cause.type) == ("failed" if cause else "passed", cause)


def test_lightning_stopped_by_sigterm_has_not_passed(ddp, lightning_script):
    # One rank, since Lightning's handler broadcasts, which can deadlock two.
    train = lightning_script(f"import subprocess\ndef step(model): {TERMINATE}\nfit(devices=1)")
    assert ddp.run(train).cause.type == "SIGTERM"


def leaves(suddenly):
    (os._exit if suddenly else sys.exit)(0)


@pytest.mark.parametrize("suddenly", [False, True])
def test_a_function_that_exits_has_not_passed(ddp, suddenly):
    cause = ddp.run(leaves, ranks=2, args=[suddenly]).cause
    assert (cause.message, cause.stack[-1].function) == (
        "exited with code 0 before the function returned",
        "leaves",
    )
