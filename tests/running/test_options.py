import threading

import pytest

from ddp_repro.errors import UsageError
from ddp_repro.running.building import make_job
from ddp_repro.running.options import JobOptions


def function(*args):
    pass


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"nodes": []}, "bad layout"),
        ({"nodes": [2, 0]}, "bad layout"),
        ({"nodes": 2}, "bad layout"),
        ({"nodes": "4,2"}, "bad layout"),
        ({"ranks": True}, "bad layout"),
        ({"ranks": 10**9}, "the limit is 32"),
        ({"ranks": 2, "nodes": [2]}, "not both"),
        ({"launcher": "torchrnu"}, "did you mean torchrun"),
        ({"backend": "mpi"}, "choose from gloo, nccl"),
        ({"backend": "nccl"}, "is for functions"),
        ({"timeout": 0}, "bad timeout"),
        ({"timeout": float("nan")}, "bad timeout"),
        ({"python": "/no/such/python"}, "no Python interpreter"),
        ({"env": {"A=B": "c"}}, "not the name of"),
        ({"args": "--fast"}, "must be a list"),
        ({"args": ["a\0b"]}, "NUL"),
        ({"cwd": "/no/such/folder"}, "no folder"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(UsageError, match=complaint):
        make_job(__file__, JobOptions(**options))


def test_ranks_is_short_for_the_env_launcher():
    job = make_job(__file__, JobOptions(ranks=3))
    assert (job.launcher, job.nodes) == ("env", (3,))


def test_a_lambda_is_refused():
    with pytest.raises(UsageError, match="top level of a module"):
        make_job(lambda: None, JobOptions())


def test_an_argument_that_cannot_travel_is_named():
    with pytest.raises(UsageError, match=r"argument 1 \(lock\) cannot be sent"):
        make_job(function, JobOptions(args=[1, threading.Lock()]))
