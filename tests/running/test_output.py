"""Output as it comes, and the deadline that it and other progress renew."""

import io
import json
import re

import pytest

from ddp_repro.outcomes.secrets import Secrets
from ddp_repro.running import building
from ddp_repro.running.execute import execute
from ddp_repro.running.options import JobOptions
from ddp_repro.running.output import LiveOutput
from ddp_repro.running.subject import named_on_command_line


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(folder, *writes, screen=io.StringIO):
    """Each write is read before the next comes."""
    screen = screen()
    output = LiveOutput(screen, folder, Secrets([("HF_TOKEN", "hf_abc123xyz")]))
    for data in writes:
        with (folder / "7.output").open("ab") as file:
            file.write(data)
        output.show({7: "rank 0"})
    output.show({7: "rank 0"}, is_last=True)
    return screen.getvalue().replace("[rank 0] ", ">")


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        ([b"one\ntw", b"o\r\n", b"\nthree"], ">one\n>two\n>\n>three\n\n"),
        (["é".encode()[:1], "é\n".encode()[1:]], ">é\n\n"),
        ([b"hf_abc", b"123xyz \x1b[2Jred\n"], "><HF_TOKEN> red\n\n"),
        ([b"\r1%", b"\r2%", b"\r3%\r4%", b"\n"], ">1%\n>4%\n\n"),
        (
            [b"\rtrain\n\rval 1\x1b[A", b"\n\rval 2\x1b[A\n\rval 3\x1b[A\rtrained\n"],
            ">train\n>val 1\n>trained\n\n",
        ),
        ([], ""),
    ],
)
def test_in_a_log(tmp_path, writes, expected):
    assert shown(tmp_path, *writes) == expected


def test_a_terminal_redraws_a_bar(tmp_path):
    text = shown(tmp_path, b"\r1%", b"\r2%", b"\r3%\ndone\n", screen=Terminal)
    assert text == ">1%\r\x1b[K>2%\r\x1b[K>3%\n>done\n\n"


def test_a_flood_is_cut_and_says_so(tmp_path):
    text = shown(tmp_path, b"line\n" * 10**6 + b"last\n")
    assert re.match(r">\[\.\.\. [\d,]+ bytes came too fast", text)
    assert text.endswith(">line\n>last\n\n")


def test_a_line_shows_while_the_job_runs_and_json_stays_clean(sandbox, script):
    job = script("""
        import os, time
        os.environ["WANDB_API_KEY"] = "set-by-" + "dotenv-123"
        print("waiting with", os.environ["WANDB_API_KEY"])
        while not os.path.exists("go"): time.sleep(0.01)
    """)
    run = sandbox.start("ddp_repro", "run", job, "--ranks", "2", "--json")
    lines = {run.stderr.readline(), run.stderr.readline()}
    (sandbox.cwd / "go").touch()
    assert lines == {f"[rank {rank}] waiting with <WANDB_API_KEY>\n" for rank in (0, 1)}
    assert json.loads(run.communicate()[0])["status"] == "passed"


@pytest.mark.parametrize("timeout", [None, 2])
def test_only_the_default_deadline_waits_for_progress(script, monkeypatch, timeout):
    monkeypatch.setattr(building, "DEFAULT_TIMEOUT", 2)
    job = script("import time\nfor turn in range(30): print(turn); time.sleep(0.1)\ntime.sleep(600)")
    outcome = execute(named_on_command_line(str(job), JobOptions(timeout=timeout), None))
    assert outcome.status == "timed_out"
    assert (outcome.ranks[0].output.endswith("29\n"), bool(outcome.notes)) == (timeout is None,) * 2
