"""A warm rank inherits what a cold one would."""

import os
import subprocess
import sys

import pytest

SHOW = """
    import os, resource, signal, subprocess, sys, torch

    def show():
        print(
            resource.getrlimit(resource.RLIMIT_CORE),
            os.sched_getaffinity(0),
            os.nice(0),
            os.sched_getscheduler(0),
            signal.getsignal(signal.SIGIO),
            signal.pthread_sigmask(signal.SIG_BLOCK, []),
        )
"""
CHANGES = [
    "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))",
    "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
    "os.nice(1)",
    "os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))",
    "signal.signal(signal.SIGIO, signal.SIG_IGN)",
    "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])",
]


def test_a_change_to_the_controller_reaches_the_next_warm_rank(script):
    script("import types\ndefault_generator = types.SimpleNamespace(seed=int)", name="lib/torch/__init__.py")
    job = script(SHOW + "    show()")
    # A controller of its own, since some changes cannot be undone.
    controller = script(
        f"""
        import os, resource, signal
        from ddp_repro.running.building import make_job
        from ddp_repro.running.options import JobOptions
        from ddp_repro.launching.servers import Servers
        from ddp_repro.running.run import run

        servers = Servers()
        job = make_job({str(job)!r}, JobOptions(ranks=1, env={{"PYTHONPATH": {str(job.parent / "lib")!r}}}))
        for change in ["pass", *{CHANGES!r}]:
            exec(change)
            warm, cold = run(job, servers), run(job)
            assert (warm.status, warm.warm) == ("passed", True), change
            assert warm.ranks[0].output == cold.ranks[0].output, change
        servers.close()
        """,
        name="controller.py",
    )
    result = subprocess.run([sys.executable, controller], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("change", ["pass", *CHANGES])
def test_a_rank_that_the_job_starts_inherits_from_its_parent(ddp, script, change):
    if "affinity" in change and len(os.sched_getaffinity(0)) == 1:
        pytest.skip("there is no smaller set of CPUs")
    job = script(f"""{SHOW}
    if "LOCAL_RANK" not in os.environ:
        {change}
        subprocess.run([sys.executable, __file__], env=dict(os.environ, LOCAL_RANK="1"), check=True)
    show()
    """)
    parent, child = ddp.run(job).ranks
    assert parent.output == child.output != ""
    assert (parent.warm, child.warm) == (True, change == "pass")


def test_a_rank_that_executes_itself_again_stays_the_same_process(ddp, script):
    job = script("""
        import os, sys, torch
        if len(sys.argv) == 1:
            os.execv(sys.executable, [sys.executable, __file__, str(os.getpid())])
        print(sys.argv[1] == str(os.getpid()))
        sys.exit(3)
    """)
    outcome = ddp.run(job, ranks=1)
    assert [(rank.warm, rank.output, rank.exit_code) for rank in outcome.ranks] == [(True, "True\n", 3)]
