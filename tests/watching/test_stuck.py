import pytest

from ddp_repro.outcomes.model import Frame
from ddp_repro.watching.events import Answer, Meeting, Thread, Wait
from ddp_repro.watching.processes import Process
from ddp_repro.watching.stuck import Activity, Role, roles, stood_still

IN_TORCH = (Frame("/env/site-packages/torch/distributed/distributed_c10d.py", 1, "recv"),)
IN_THREADING = (Frame("/usr/lib/python3.11/threading.py", 1, "wait"),)


def role_of(thread, backend="gloo", **answer):
    process = Process(1, listener=2, backend=backend, answer=Answer(0, (thread,), **answer))
    found = roles(process, [process], now=0, horizon=60)
    return found and found[thread.id]


@pytest.mark.parametrize(
    ("thread", "role"),
    [
        (Thread(1, IN_TORCH, Wait("lock")), Role.PARKED),
        (Thread(1, IN_TORCH, Wait("lock", 1800)), Role.PARKED),
        (Thread(1, IN_TORCH, Wait("lock", 59)), None),
        (Thread(1, IN_THREADING, Wait("lock", 1800)), None),
        (Thread(1, IN_TORCH, None), None),
        (Thread(1, (), Wait("epoll"), of_torch=True), Role.LISTENING),
        (Thread(1, (), Wait("epoll")), None),  # some library may be waiting for a download
        (Thread(1, (), Wait("socket", 5), of_torch=True), None),  # as in a DNS lookup
        (Thread(1, IN_TORCH, Wait("socket")), None),
        (Thread(1, IN_TORCH, Wait("socket"), creates_group=True), Role.PARKED),
        (Thread(1, IN_TORCH, Wait("socket"), creates_group=True, group_expires=59), None),
        (Thread(1, IN_TORCH, Wait("file")), None),
        (Thread(1, (), Wait("socket"), of_cuda="driver"), Role.IDLE),
        (Thread(1, (), Wait("socket"), of_torch=True, of_cuda="context"), None),
    ],
)
def test_only_understood_waits_get_a_role(thread, role):
    assert role_of(thread) is role


def test_nccl_and_alarms_leave_doubt():
    parked = Thread(1, IN_TORCH, Wait("lock"))
    assert role_of(parked, backend="cpu:gloo,cuda:nccl") is None
    assert role_of(parked, has_alarm=True) is None


def at_meeting(rank, expires=1800, other_threads=()):
    return Process(rank, at_meeting=True, meeting=Meeting(1, rank, 2, expires, (IN_TORCH, *other_threads)))


def test_a_rendezvous_is_in_vain_only_while_a_rank_is_absent():
    lone, hasty, busy = at_meeting(0), at_meeting(0, expires=59), at_meeting(0, other_threads=[IN_THREADING])
    assert roles(lone, [lone], 0, 60) == {}
    assert roles(lone, [lone, at_meeting(1)], 0, 60) is None  # one is only backing off
    assert roles(hasty, [hasty], 0, 60) is None
    assert roles(busy, [busy], 0, 60) is None


@pytest.mark.parametrize(
    ("role", "after", "still"),
    [
        (Role.PARKED, Activity(True, 0, 0), True),
        (Role.PARKED, Activity(True, 0, 1), False),
        (Role.PARKED, Activity(False, 0, 0), False),  # woken, but starved of CPU
        (Role.LISTENING, Activity(True, 0.001, 30), True),
        (Role.LISTENING, Activity(True, 0.05, 30), False),
        (Role.LISTENING, Activity(False, 0.001, 30), None),
        (Role.POLLING, Activity(False, 0.002, 50), True),
        (Role.POLLING, Activity(True, 0.001, 2), None),
        (Role.IDLE, Activity(False, 0.1, 50), True),
    ],
)
def test_each_role_allows_its_own_activity(role, after, still):
    assert stood_still({1: role}, {1: Activity(True, 0, 0)}, {1: after}) is still


def test_a_new_thread_is_progress():
    asleep = Activity(True, 0, 0)
    assert stood_still({1: Role.PARKED}, {1: asleep}, {1: asleep, 2: asleep}) is False
