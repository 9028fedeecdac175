import os
import shutil
import signal
import sys

import psutil
import pytest
from uv import find_uv_bin

from ddp_repro.launching.folder import reserved_port

WATCH = ("watch", "--dir", "shared")
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
COUNTS_SIGNALS = """
    import pathlib, signal, time
    got = []
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda number, frame: got.append(signal.Signals(number).name))
    pathlib.Path("ready").touch()
    while "SIGUSR1" not in got:
        time.sleep(0.01)
    print(*got)
"""


@pytest.fixture
def torchrun(sandbox):
    with reserved_port() as port:

        def start(node, *options):
            flags = f"--nnodes=2 --node_rank={node} --master_addr=127.0.0.1 --master_port={port}".split()
            command = [sys.executable, "-m", "torch.distributed.run", *flags, "job.py"]
            return sandbox.start("ddp_repro", *WATCH, *options, "--", *command, **ON_LOOPBACK)

        yield start


@pytest.mark.parametrize(
    ("ending", "code"), [("exit 0", 0), ("exit 7", 7), ("kill -SEGV $$", -signal.SIGSEGV)]
)
def test_output_and_the_exit_code_pass_through(sandbox, inspect, ending, code):
    result = sandbox.cli(*WATCH, "--", "sh", "-c", f"ulimit -c 0; echo out; echo err >&2; {ending}")
    assert (result.returncode, result.stdout, result.stderr) == (code, "out\n", "err\n")
    assert inspect()["status"] == ("failed" if code else "passed")
    assert sandbox.leftovers() == []


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to watch", "to its group"])
def test_the_job_gets_each_signal_once(sandbox, script, send):
    watch = sandbox.start("ddp_repro", *WATCH, "--", sys.executable, script(COUNTS_SIGNALS))
    sandbox.wait_until((sandbox.cwd / "ready").exists)
    send(watch.pid, signal.SIGTERM)
    sandbox.wait_until(
        lambda: any("SIGTERM" in file.read_text() for file in sandbox.cwd.glob("shared/*.json"))
    )
    os.kill(watch.pid, signal.SIGUSR1)
    assert sorted(watch.communicate()[0].split()) == ["SIGTERM", "SIGUSR1"]


def test_a_killed_watch_takes_its_command_along(sandbox, script):
    watch = sandbox.start("ddp_repro", *WATCH, "--", sys.executable, script(COUNTS_SIGNALS))
    sandbox.wait_until((sandbox.cwd / "ready").exists)
    watch.kill()
    watch.communicate()
    sandbox.wait_until(lambda: sandbox.processes() == [])


@pytest.mark.parametrize("fault", ["is a file", "goes away", "fills"])
def test_the_job_outlives_its_folder(sandbox, script, fault):
    shared = sandbox.cwd / "shared"
    if fault == "is a file":
        shared.touch()
    watch = sandbox.start("ddp_repro", *WATCH, "--", sys.executable, script(COUNTS_SIGNALS))
    sandbox.wait_until(
        lambda: (sandbox.cwd / "ready").exists() and (shared.is_file() or [*shared.glob("*.json")])
    )
    if fault == "goes away":
        shutil.rmtree(shared)
        shared.symlink_to("/proc/gone")
    if fault == "fills":
        next(shared.glob("*.json")).with_suffix(".new").symlink_to("/dev/full")
    watch.send_signal(signal.SIGUSR1)
    output, errors = watch.communicate()
    assert (watch.returncode, output, errors.count("\n")) == (0, "SIGUSR1\n", 1)
    assert "cannot write to shared" in errors


def test_short_lived_workers_do_not_pile_up_on_disk(sandbox, script):
    job = script("""
        import os, pathlib, subprocess, time
        folder = pathlib.Path(os.environ["DDP_REPRO_RUN"])
        first = (folder / "events").stat().st_ino
        forks = 0
        while (folder / "events").stat().st_ino == first:
            forks += 1
            if not (child := os.fork()):
                os._exit(0)
            os.waitpid(child, 0)
            for _ in range(20):
                os.kill(os.getpid(), 18)  # SIGCONT: an event that costs less than a fork
        while len(list(folder.iterdir())) > 20:
            time.sleep(0.1)
        raise KeyError(forks)
    """)
    assert sandbox.cli(*WATCH, "--", sys.executable, job).returncode == 1
    assert "rank 0: KeyError" in sandbox.cli("inspect", "shared").stdout
    assert len(list((sandbox.cwd / "shared").iterdir())) == 1


def test_a_secret_stays_out_of_the_shared_folder(sandbox, script):
    job = script("import os; raise KeyError(os.environ['HUB_TOKEN'])")
    sandbox.cli(*WATCH, "--", sys.executable, job, HUB_TOKEN="very-secret")
    (view,) = (sandbox.cwd / "shared").iterdir()
    assert "<HUB_TOKEN>" in view.read_text()
    assert "very-secret" not in view.read_text()


def test_a_secret_in_the_command_stays_out_too(sandbox, script):
    job = script("import os, sys; raise KeyError(os.environ['A_KEY'], os.environ['B_KEY'], sys.argv[2])")
    shell = f"B_KEY=second-zzzz exec {sys.executable} {job} --api-key third-zzzz"
    sandbox.cli(*WATCH, "--", "env", "A_KEY=first-zzzz", "sh", "-c", shell)
    (view,) = (sandbox.cwd / "shared").iterdir()
    assert "('<A_KEY>', '<B_KEY>', '<api-key>')" in view.read_text()
    assert "zzzz" not in view.read_text()


def test_two_torchrun_nodes_blame_the_first_failure(sandbox, group_script, torchrun, inspect):
    group_script("assert rank == 0, 'boom'\ndist.barrier()")
    assert [node.communicate() and node.returncode for node in [torchrun(0), torchrun(1)]] == [1, 1]
    outcome = inspect()
    assert (outcome["cause"]["rank"], outcome["cause"]["message"]) == (1, "boom")
    assert [(rank["world_size"], rank["echo"]) for rank in outcome["ranks"]] == [(2, True), (2, False)]


@pytest.mark.slow
def test_a_slow_node_is_waited_for_and_a_hang_is_ended_if_asked(sandbox, group_script, torchrun, inspect):
    group_script("""
        while rank == 1 and not os.path.exists("go"):
            time.sleep(0.05)
        dist.all_reduce(torch.ones(1)) if rank == 0 else dist.barrier()
    """)
    nodes = [torchrun(node, "--end-hung", 1) for node in (0, 1)]
    slow = inspect(lambda outcome: outcome["still_for"] > 5 and all(r["backend"] for r in outcome["ranks"]))
    assert (slow["status"], len(slow["ranks"])) == ("running", 2)
    (sandbox.cwd / "go").touch()
    assert 124 in [node.communicate() and node.returncode for node in nodes]
    report = sandbox.cli("inspect", "shared").stdout
    assert report.startswith("hung")
    assert "waits in all_reduce at" in report
    assert "waits in barrier at" in report
    assert sandbox.processes() == []


@pytest.mark.slow
def test_a_torchrun_node_that_never_came_is_named(sandbox, group_script, torchrun, inspect):
    group_script("pass")
    node = torchrun(0)
    live = inspect(lambda outcome: outcome["still_for"] > 5)
    assert (live["status"], live["missing_nodes"]) == ("running", ["node 1"])
    for process in (node, *psutil.Process(node.pid).children()):
        process.terminate()
    sandbox.wait_until(lambda: "SIGTERM" in sandbox.cli("inspect", "shared").stdout)
    assert "node 1 never came" in sandbox.cli("inspect", "shared").stdout


@pytest.mark.parametrize(
    "shell",
    [
        "{} 2>&1 | tee log",
        pytest.param("while :; do sleep 0.1; done & sleep 0.1; {}; echo done", marks=pytest.mark.slow),
        pytest.param("timeout 1000 {}; echo done", marks=pytest.mark.slow),
        pytest.param(f"{find_uv_bin()} run --no-project --offline {{}}; echo done", marks=pytest.mark.slow),
    ],
    ids=["tee", "monitor", "timeout", "uv run"],
)
def test_a_deadlock_behind_a_shell_is_named(sandbox, script, inspect, shell):
    job = script("""
        import torch, torch.distributed as dist
        def work(rank):
            dist.init_process_group("gloo", init_method=f"file://{__file__}.store", rank=rank, world_size=2)
            dist.recv(torch.ones(1), 1 - rank)
        torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
    """)
    command = ["bash", "-c", shell.format(f"{sys.executable} {job}")]
    assert sandbox.cli(*WATCH, "--end-hung", 1, "--", *command, **ON_LOOPBACK).returncode == 124
    outcome = inspect()
    assert (outcome["status"], [rank["stack"][-1]["function"] for rank in outcome["ranks"]]) == (
        "hung",
        ["recv"] * 2,
    )


def test_a_hung_job_is_ended_also_when_its_log_is_on_a_full_disk(sandbox, script):
    job = script("import threading; threading.Event().wait()")
    full = ["sh", "-c", 'exec "$@" 2>/dev/full', "sh"]
    words = [*WATCH, "--end-hung", 0, "--", sys.executable, job]
    watch = sandbox.start("ddp_repro", *words, under=full, PYTHONUNBUFFERED="")
    watch.communicate(timeout=60)
    assert (watch.returncode, sandbox.processes()) == (124, [])


def test_lightning_at_slurms_time_limit_is_told_how_to_requeue(sandbox, lightning_script):
    job = lightning_script("""
        def step(model):
            os.system(f"kill {os.getpid()}")
        fit(devices=1, strategy="auto")
    """)
    slurm = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0"}
    assert sandbox.cli(*WATCH, "--", sys.executable, job, **slurm).returncode == 0
    report = sandbox.cli("inspect", "shared").stdout
    assert "rank 0: SIGTERM: stopped early" in report
    assert "--signal=USR1" in report
