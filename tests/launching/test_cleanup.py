"""However a run ends, no process and no file of it stays."""

import os
import signal

import pytest

from ddp_repro.scratch import scratch_folder

STUBBORN = """
    import os, pathlib, signal, subprocess, sys, time
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.fork() == 0:  # a daemon, in a session of its own, whose parent is gone
        os.setsid()
        subprocess.Popen(["sleep", "600"])
        os._exit(0)
    os.wait()
    pathlib.Path("ready" + os.environ["RANK"]).touch()
    exec(sys.argv[1])
"""
TEST = "def test(ddp):\n    ddp.run('job.py', ranks=2, args=['time.sleep(600)'])"


def both_ranks_are_ready(sandbox):
    return lambda: len(list(sandbox.cwd.glob("ready?"))) == 2


@pytest.mark.parametrize(
    ("ending", "timeout", "status"),
    [("pass", 100, "passed"), ("1 / 0", 100, "failed"), ("time.sleep(600)", 2, "timed_out")],
)
def test_after_a_verdict(sandbox, script, ending, timeout, status):
    result = sandbox.cli("run", script(STUBBORN), "--ranks", 2, "--timeout", timeout, "--", ending)
    assert f"{status} after" in result.stdout
    assert both_ranks_are_ready(sandbox)()
    assert sandbox.leftovers() == []


def test_after_ctrl_c(sandbox, script):
    controller = sandbox.start("ddp_repro", "run", script(STUBBORN), "--ranks", 2, "--", "time.sleep(600)")
    sandbox.wait_until(both_ranks_are_ready(sandbox))
    os.killpg(controller.pid, signal.SIGINT)
    assert "interrupted" in controller.communicate()[1]
    assert controller.returncode == 130
    assert sandbox.leftovers() == []


def test_after_the_controller_is_killed(sandbox, script):
    controller = sandbox.start("ddp_repro", "run", script(STUBBORN), "--ranks", 2, "--", "time.sleep(600)")
    sandbox.wait_until(both_ranks_are_ready(sandbox))
    assert len(sandbox.processes()) >= 6
    os.killpg(controller.pid, signal.SIGKILL)
    controller.communicate()
    sandbox.wait_until(lambda: not sandbox.leftovers())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_warm_servers_end_with_pytest(sandbox, script, number):
    script(STUBBORN, preamble="import torch\n")
    controller = sandbox.start("pytest", script(TEST, name="test_it.py"))
    sandbox.wait_until(both_ranks_are_ready(sandbox))
    os.killpg(controller.pid, number)
    controller.communicate()
    sandbox.wait_until(lambda: not sandbox.leftovers())


def test_a_server_that_is_still_importing_ends_with_pytest(sandbox, script):
    script(STUBBORN, preamble="import torch\n")
    controller = sandbox.start("pytest", script(TEST, name="test_it.py"))
    sandbox.wait_until(lambda: len(sandbox.processes()) >= 4)  # pytest, the folder's cleaner and two servers
    os.killpg(controller.pid, signal.SIGKILL)
    controller.communicate()
    sandbox.wait_until(lambda: not sandbox.leftovers())


KILLED_ON_THE_WAY = """
    import os, sys

    def die_as_the_folder_is_filled(event, args):
        if event == "open" and str(args[0]).endswith("/events"):
            os.kill(os.getpid(), 9)

    sys.addaudithook(die_as_the_folder_is_filled)
"""


@pytest.mark.parametrize(
    "test",
    [
        TEST,
        "def job():\n    pass\ndef test(ddp):\n    ddp.run(job, ranks=2)",
        "import pytest\n@pytest.mark.on_ranks(2)\ndef test():\n    pass",
    ],
    ids=["script", "function", "marked"],
)
def test_pytest_is_killed_before_any_rank_is_asked_for(sandbox, script, test):
    script(STUBBORN)
    script(KILLED_ON_THE_WAY, name="conftest.py")
    controller = sandbox.start("pytest", script(test, name="test_it.py"))
    controller.communicate()
    assert controller.returncode == -signal.SIGKILL
    sandbox.wait_until(lambda: not sandbox.leftovers())


def test_a_link_in_place_of_a_folder_is_not_followed(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    outside.chmod(0o755)
    with scratch_folder(tmp_path) as folder:
        folder.rmdir()
        folder.symlink_to(outside)
    assert outside.stat().st_mode & 0o777 == 0o755


def test_after_an_xdist_worker_dies(sandbox, script):
    script(STUBBORN)
    body = "import os, pathlib\npathlib.Path('worker').write_text(str(os.getpid()))\n" + TEST
    controller = sandbox.start("pytest", "-n", 1, "--max-worker-restart", 0, script(body, name="test_it.py"))
    sandbox.wait_until(both_ranks_are_ready(sandbox))
    os.kill(int((sandbox.cwd / "worker").read_text()), signal.SIGKILL)
    assert "crashed while running" in controller.communicate()[0]
    sandbox.wait_until(lambda: not sandbox.leftovers())


def test_a_killed_keeper_gives_an_error_and_no_verdict(sandbox, script):
    ending = "os.kill(os.getppid(), 9); time.sleep(600)"
    result = sandbox.cli("run", script(STUBBORN), "--ranks", 1, "--", ending)
    assert (result.returncode, result.stdout) == (1, "")
    assert "a process of the harness was killed" in result.stderr
    sandbox.wait_until(lambda: not sandbox.leftovers())


def test_a_killed_rank_leaves_no_folder_of_multiprocessing(sandbox, script):
    job = script("import multiprocessing.util, os; print(multiprocessing.util.get_temp_dir()); os.abort()")
    assert str(sandbox.folder) in sandbox.cli("run", job).stdout
    assert sandbox.leftovers() == []
