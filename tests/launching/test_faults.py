"""Each fault ends in a true report, with nothing left behind."""

import json
import os
import socket
import subprocess
import sys

import pytest

from ddp_repro.watching.leftovers import KEPT_BYTES


@pytest.fixture
def rank_one(sandbox, script):
    """Runs two ranks through the command line, of which the second does as told."""

    def run(action, *options, name="job.py"):
        job = script(
            f"import ctypes, os, signal, sys, time\nif os.environ['RANK'] == '1':\n    {action}\n", name
        )
        outcome = json.loads(sandbox.cli("run", job, "--ranks", 2, "--json", *options).stdout)
        assert sandbox.leftovers() == []
        return outcome, outcome["ranks"][1]

    return run


def test_a_segfault_is_reported_with_its_line(rank_one):
    outcome, rank = rank_one("ctypes.string_at(0)")
    assert (outcome["status"], outcome["cause"]["rank"], rank["signal"]) == ("failed", 1, "SIGSEGV")
    assert (rank["stack"][0]["line"], rank["stack"][-1]["function"]) == (3, "string_at")


def test_a_killed_rank(rank_one):
    outcome, rank = rank_one("os.system(f'kill -9 {os.getpid()}')")
    assert (outcome["cause"]["rank"], outcome["cause"]["type"], rank["killed_by"]) == (1, "SIGKILL", None)


def test_a_rank_that_ignores_sigterm(rank_one):
    outcome, rank = rank_one("signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)", "--timeout", 3)
    assert [each["status"] for each in outcome["ranks"]] == ["passed", "timed_out"]
    assert rank["stack"][-1]["line"] == 3


def test_a_stopped_rank_might_be_continued_so_it_is_not_hung(rank_one):
    outcome, rank = rank_one("os.kill(os.getpid(), signal.SIGSTOP)", "--timeout", 3)
    assert (outcome["status"], rank["note"]) == ("timed_out", "stopped by a signal")


def test_a_rank_that_holds_the_gil_still_shows_its_stack(rank_one):
    outcome, rank = rank_one("ctypes.PyDLL(None).pause()", "--timeout", 3)
    assert (outcome["status"], rank["stack"][-1]["line"]) == ("timed_out", 3)


def test_reading_stdin_meets_its_end(rank_one):
    outcome, _ = rank_one("input()")
    assert outcome["cause"]["type"] == "EOFError"


def test_gigabytes_of_output_keep_their_head_and_tail_and_little_disk(rank_one):
    flood = "print('first'); [os.write(1, b'x' * 2**20) for _ in range(2048)]; time.sleep(1)"
    outcome, rank = rank_one(f"{flood}; print('last', os.fstat(1).st_blocks * 512 < 2**30)")
    assert outcome["status"] == "passed"
    assert rank["output"].startswith("first\nxx")
    assert rank["output"].endswith("xxlast True\n")
    assert "the middle of 2,147,483,664 bytes is left out" in rank["output"]
    assert len(rank["output"]) < 2 * KEPT_BYTES + 100


def test_output_and_messages_that_are_not_text(rank_one):
    outcome, rank = rank_one(r"os.write(2, b'a\xff\x00b'); raise ValueError('c\udcffd')")
    assert rank["output"].startswith("a\ufffd\0b")
    assert outcome["cause"]["message"] == r"c\udcffd"


def test_a_rank_that_closes_every_descriptor(rank_one):
    outcome, _ = rank_one("os.closerange(3, 1000); os.environ.clear(); raise KeyError('still seen')")
    assert outcome["cause"]["message"] == "'still seen'"


def test_paths_with_spaces_and_accents(ddp, group_script, tmp_path, monkeypatch):
    folder = tmp_path / ("données d'été " + "x" * 120)
    job = group_script("assert rank == 0, 'é'", name=f"{folder.name}/mon entraînement.py")
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    outcome = ddp.run(job, ranks=2)
    assert (outcome.cause.message, outcome.cause.stack[-1].file) == ("é", str(job))
    assert list(folder.iterdir()) == [job]


def test_a_taken_port_is_blamed_on_the_rank_that_wanted_it(ddp, group_script):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = ddp.run(group_script(""), ranks=2, env={"MASTER_PORT": taken.getsockname()[1]})
    assert (outcome.status, outcome.cause.rank) == ("failed", 0)
    assert "address already in use" in outcome.cause.message.lower()


@pytest.fixture
def on_small_disk(sandbox):
    """Runs a shell command with TMPDIR on a 2 MB file system of its own, and then lists that."""
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*mount, f"mount -t tmpfs none {sandbox.folder}"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")

    def run(command):
        whole = f'mount -t tmpfs -o size=2m none "$TMPDIR" && {command}; ls -A "$TMPDIR" >listing'
        env = {**sandbox.env, "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
        result = subprocess.run([*mount, whole], env=env, cwd=sandbox.cwd, capture_output=True, text=True)
        assert (sandbox.cwd / "listing").read_text() == "filler\n"
        assert sandbox.leftovers() == []
        return result

    return run


FILL = "import os, subprocess\nopen(os.environ['TMPDIR'] + '/filler', 'wb').write(bytes(2**22))\n"


def test_a_job_that_fills_the_disk_tells_its_own_error(on_small_disk, script):
    script(FILL)
    cause = json.loads(on_small_disk("ddp-repro run job.py --json").stdout)["cause"]
    assert (cause["type"], cause["message"]) == ("OSError", "[Errno 28] No space left on device")


def test_lost_events_give_an_error_and_no_verdict(on_small_disk, script):
    script(f"""
        import contextlib, sys
        with contextlib.suppress(OSError):
            exec({FILL!r})
        for _ in range(20):
            with contextlib.suppress(SystemExit):
                try:
                    raise ValueError("x" * 100_000)
                except ValueError:
                    sys.exit(1)
    """)
    result = on_small_disk("ddp-repro run job.py")
    assert result.stdout == ""
    assert "was not recorded" in result.stderr


def test_a_disk_that_is_full_from_the_start(on_small_disk, script):
    script("pass")
    result = on_small_disk('head -c 2097000 /dev/zero >"$TMPDIR/filler"; ddp-repro run job.py')
    # Python itself passes over a TMPDIR that it cannot write to.
    assert "passed after" in result.stdout
