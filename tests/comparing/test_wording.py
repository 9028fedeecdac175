import pytest

from ddp_repro.comparing.step import Behaviour, Step, behaviour_of
from ddp_repro.comparing.wording import Wording
from ddp_repro.outcomes.model import Cause, Frame, Outcome


def failing(label, words):
    return Step(label, Behaviour("failed", "key", words))


def told(one, other):
    steps = [failing("1.3", one), failing("1.4", other)]
    return [Wording(steps).of(step) for step in steps]


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [
        ("<Net at 0x7f3a10>", "<Net at 0x55e0ab>", "<Net at …>"),
        ("refused by 127.0.0.1:41234", "refused by 127.0.0.1:5001", "refused by 127.0.0.1:…"),
        ("[::1]:41234, port: 41234", "[::1]:5001, port: 5001", "[::1]:…, port: …"),
        ("worker (pid 12) died", "worker (pid 345) died", "worker (pid …) died"),
        ("no '/tmp/a_b1/x/last.ckpt'", "no '/tmp/zz9q/y/last.ckpt'", "no '…/last.ckpt'"),
        ("no /tmp/cache8f2k", "no /tmp/cachezz01", "no …"),
        ("in /c/a-1/ddp-repro-packages/a.py", "in /c/a-2/ddp-repro-packages/a.py", "in …/a.py"),
        ("gave up after 1.25 s", "gave up after 0.5 s", "gave up after … s"),
        ("in outputs/2025-01-05/18-30-01", "in outputs/2025-01-05/18-30-09", "in outputs/…"),
        ("toy 1.3 is broken", "toy 1.4 is broken", "toy <its version> is broken"),
    ],
)
def test_what_is_incidental_is_left_out(one, other, words):
    assert told(one, other) == [words, words]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("expected 2 but got 4", "expected 2 but got 8"),
        ("exited with code 2", "exited with code 3"),
        ("no key train/loss", "no key val/loss"),
        ("no /data/a.ckpt", "no /data/b.ckpt"),
        ("flags 0x10", "flags 0x20"),
        ("a limit of 30 s", "a limit of 1800 s"),
    ],
)
def test_the_rest_stays(one, other):
    assert told(one, other) == [one, other]


def test_a_number_is_left_out_once_two_runs_of_one_release_differ_in_it():
    runs = [failing("1", "got 4 in job 71"), failing("1", "got 4 in job 75"), failing("2", "got 8 in job 80")]
    assert [Wording(runs).of(run) for run in runs[1:]] == ["got 4 in job …", "got 8 in job …"]


def test_an_error_is_the_same_in_the_users_own_release_and_in_an_installed_one():
    def behaviour(folder, line, message):
        stack = (
            Frame("/project/train.py", 7, "main"),
            Frame(f"{folder}/numpy/__init__.py", line, "__getattr__"),
        )
        cause = Cause(0, "AttributeError", message, stack)
        return behaviour_of(Outcome(status="failed", seconds=1, cause=cause))

    own = behaviour("/venv/site-packages", 324, "no attribute 'int'.")
    assert own.key == behaviour("/cache/ddp-repro-packages", 284, "no attribute 'int'").key
