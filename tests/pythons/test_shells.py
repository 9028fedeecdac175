"""A shell tells nobody how its programs ended."""

import sys
import time

import pytest

from ddp_repro.cluster.merge import merge
from ddp_repro.cluster.view import read_views

PROGRAMS = {
    "fine": "raise SystemExit(0)",
    "raises": "raise KeyError('label')",
    "exits": "raise SystemExit(3)",
    "crashes": "import ctypes; ctypes.string_at(0)",
    "killed": "import os; os.kill(os.getpid(), 9)",
    "broken": "def (",
    "leaves": "import os; os._exit(0)",
    "becomes": "import os; os.execvp('true', ['true'])",
    "serves": "import time; open('up', 'w'); time.sleep(60)",
    "flaky": "import sys; assert sys.argv[1:]",
    "seeded": "import os; assert os.environ['SEED'] == '2'",
    "first": "import os; os.path.exists('tried') or (os.mkdir('tried'), 1 / 0)",
    "picky": "import sys; assert sys.argv[2] == '2'",
}


@pytest.fixture
def cause_of(sandbox, script):
    def watch(line, python=sys.executable):
        for name, body in PROGRAMS.items():
            script(body, name=name)
        shell = f"ulimit -c 0; {line}".replace("python", python)
        assert sandbox.cli("watch", "--dir", "shared", "--", "bash", "-c", shell).returncode in (0, 1)
        outcome = merge(read_views(sandbox.cwd / "shared"), time.time())
        assert outcome.status == ("failed" if outcome.cause else "passed")
        return outcome.cause and outcome.cause.type

    return watch


@pytest.mark.parametrize(
    ("program", "cause"), [("fine", None), ("raises", "KeyError"), ("exits", "SystemExit")]
)
def test_a_pipe_hides_no_failure(cause_of, python, program, cause):
    assert cause_of(f"python {program} 2>&1 | tee log", python) == cause


@pytest.mark.parametrize("minor", [9])
def test_another_module_is_no_restart_on_a_python_that_keeps_no_command_line(cause_of, script, python):
    script(PROGRAMS["raises"], name="bad.py")
    script("", name="good.py")
    assert cause_of("python -m bad | cat; python -m good; true", python) == "KeyError"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("python crashes | cat", "SIGSEGV"),
        ("python killed | cat", "UnknownExit"),
        ("python broken | cat", "SyntaxError"),
        ("python leaves | cat", None),
        ("python becomes | cat", None),
        ("python raises; exit $?", "KeyError"),
        ("python raises; echo done", "KeyError"),
        ("python fine; python raises | cat", "KeyError"),
        ("python raises | cat; python -c pass", "KeyError"),
        ("python raises | cat; python fine", "KeyError"),
        ("python flaky | cat; python flaky --resume", None),
        ("python flaky | cat; python flaky --test", "AssertionError"),
        ("python picky --lr 1 --seed 2 | cat; python picky --lr 2 --seed 1", "AssertionError"),
        ("for each in 1 2; do SEED=$each python seeded | cat; done", "AssertionError"),
        ("for each in 1 2; do PRETRAINED=$each python first | cat; done", "ZeroDivisionError"),
        ("for each in 1 2; do LORA_RANK=$each python first | cat; done", "ZeroDivisionError"),
        ("for each in 1 2; do DATA_PORTION=$each python first | cat; done", "ZeroDivisionError"),
        ("for each in 1 2; do ELASTIC_NET=$each python first | cat; done", "ZeroDivisionError"),
        ("for each in 1 2; do NODE_RANK=$each JOB_ATTEMPT=$each python first | cat; done", None),
        ("for each in 1 2; do MASTER_PORT=$each python first | cat; done", None),
        ("python raises || echo optional; python fine; true", None),
        ("python fine; python -c 'import absent' || true", None),
        ("python fine; python -W ignore -uc 'import absent' || true", None),
        ("python raises; python -W ignore -c pass; true", "KeyError"),
        ("python flaky || python flaky --resume; true", None),
        ("python serves & until [ -e up ]; do sleep 0.1; done; python fine; kill $!; wait", None),
    ],
)
def test_the_main_program_of_a_shell_script_decides(cause_of, line, cause):
    assert cause_of(line) == cause
