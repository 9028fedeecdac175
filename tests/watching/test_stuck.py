import pytest

from ddp_repro.outcomes.model import Frame
from ddp_repro.watching.events import Arrival, Thread, Wait
from ddp_repro.watching.process import Creation, Process
from ddp_repro.watching.roles import Role, waits_for_a_peer
from ddp_repro.watching.stuck import Activity, Moment, Wakers, how_it_waits, stood_still

IN_TORCH = (Frame("/env/site-packages/torch/distributed/distributed_c10d.py", 1, "recv"),)
IN_THREADING = (Frame("/usr/lib/python3.11/threading.py", 1, "wait"),)
IN_A_PACKAGE = (Frame("/env/site-packages/uploader/loop.py", 1, "flush"), *IN_THREADING)
IN_THE_JOB = (Frame("/project/train.py", 1, "main"), *IN_THREADING)
IN_A_COLLECTIVE = Thread(1, IN_TORCH, Wait("lock"))
TO_A_HELPER, TO_THE_STORE, TO_THE_WORLD = (3,), (4,), (5,)
EVERYONE = frozenset({1, 7, 8})


def wakers(pid, wait, stack):
    by_descriptor = {
        (): Wakers(),
        TO_A_HELPER: Wakers(frozenset({7})),
        TO_THE_STORE: Wakers(EVERYONE, True, True),
    }
    return by_descriptor.get(wait.fds) if wait.on != "sleep" else None


def waiting_of(*threads, peers=(), backend="gloo", **facts):
    process = Process(1, backend=backend, threads=threads, **facts)
    return how_it_waits(process, Moment(0, 60, [process, *peers], EVERYONE, wakers))


def role_of(thread, main=IN_A_COLLECTIVE, **facts):
    found = waiting_of(*([thread] if thread.id == 1 else [main, thread]), **facts)
    return found and found.roles[thread.id]


def creating(expires=None):
    return {1: [Creation(expires, frozenset({1}))]}


@pytest.mark.parametrize(
    ("thread", "facts", "role"),
    [
        (IN_A_COLLECTIVE, {}, Role.PARKED),
        (IN_A_COLLECTIVE, {"backend": "cpu:gloo,cuda:nccl"}, None),
        (Thread(1, IN_TORCH, Wait("lock", 1800)), {}, Role.PARKED),
        (Thread(1, IN_TORCH, Wait("lock", 59)), {}, None),
        (Thread(1, IN_THREADING, Wait("lock", 1800)), {}, None),
        (Thread(1, IN_TORCH, None), {}, None),
        (Thread(1, IN_TORCH, Wait("file")), {}, None),
        (Thread(1, IN_THE_JOB, Wait("transfer", fds=TO_A_HELPER)), {}, Role.PARKED),
        (Thread(1, IN_THE_JOB, Wait("transfer", fds=TO_THE_WORLD)), {}, None),
        (Thread(1, IN_THE_JOB, Wait("poll", 1800, fds=TO_THE_STORE)), {}, Role.PARKED),
        (Thread(1, IN_THE_JOB, Wait("poll", 5, fds=TO_THE_STORE)), {}, None),
        (Thread(1, IN_THE_JOB, Wait("transfer", fds=TO_THE_STORE)), {}, None),  # its timeout is hidden
        (Thread(1, IN_TORCH, Wait("transfer")), {"creating": creating()}, Role.PARKED),
        (Thread(1, IN_TORCH, Wait("transfer")), {"creating": creating(expires=59)}, None),
        (Thread(2, (), Wait("epoll", 0.01)), {"torch_threads": {2}}, Role.LISTENING),
        (Thread(2, (), Wait("poll", 5)), {"torch_threads": {2}}, None),  # as in a DNS lookup
        (Thread(2, (), Wait("epoll", fds=TO_THE_WORLD)), {}, None),  # as in a download
        (Thread(2, (), Wait("poll", fds=TO_THE_WORLD), "cuda00001400006"), {}, Role.IDLE),
        (Thread(2, (), Wait("epoll"), "cuda-EvtHandlr"), {"torch_threads": {2}}, None),
        (Thread(2, IN_A_PACKAGE, Wait("lock", 1)), {}, Role.LOOPING),
        (Thread(2, IN_THE_JOB, Wait("lock", 1)), {}, None),
        (Thread(2, IN_THREADING, Wait("lock", 1)), {}, None),  # a Timer
    ],
)
def test_only_understood_waits_get_a_role(thread, facts, role):
    assert role_of(thread, **facts) is role


def test_a_librarys_thread_matters_while_the_job_could_be_waiting_for_it():
    napping, on_an_event = Thread(2, IN_A_PACKAGE, Wait("sleep")), Thread(1, IN_THE_JOB, Wait("lock"))
    assert role_of(napping) is Role.LOOPING
    assert role_of(napping, main=on_an_event) is None
    assert role_of(napping, main=Thread(1, (IN_A_PACKAGE[0], *IN_TORCH), Wait("lock"))) is None  # the job's


def test_a_process_matters_if_the_jobs_code_could_hear_from_it():
    reading = Wait("transfer", fds=TO_A_HELPER)
    assert waiting_of(IN_A_COLLECTIVE).awaits == set()
    assert waiting_of(IN_A_COLLECTIVE, Thread(2, IN_A_PACKAGE, reading)).awaits == set()
    assert waiting_of(IN_A_COLLECTIVE, Thread(2, IN_THREADING, reading)).awaits == {7}


def test_a_handler_leaves_doubt_only_where_it_could_run():
    assert role_of(Thread(1, IN_THE_JOB, Wait("lock")), handles_signals=True) is None
    assert role_of(IN_A_COLLECTIVE, handles_signals=True) is Role.PARKED


def test_a_rendezvous_is_in_vain_only_while_a_rank_is_absent():
    def role(expires, *peers):
        facts = {"creating": creating(expires), "at_rendezvous": True, "arrival": Arrival(1, 0, 2, expires)}
        return role_of(Thread(1, IN_TORCH, Wait("sleep")), peers=peers, **facts)

    assert role(1800) is Role.IDLE
    assert role(1800, Process(2, arrival=Arrival(1, 1, 2, 1800))) is None  # it is only backing off
    assert role(59) is None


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
        (Role.LOOPING, Activity(True, 0, 0), None),
        (Role.LOOPING, Activity(True, 0.001, 3), True),
        (Role.IDLE, Activity(False, 0.1, 50), True),
    ],
)
def test_each_role_allows_its_own_activity(role, after, still):
    assert stood_still({1: role}, {1: Activity(True, 0, 0)}, {1: after}) is still


def test_a_new_thread_is_progress():
    asleep = Activity(True, 0, 0)
    assert stood_still({1: Role.PARKED, 2: Role.PARKED}, {1: asleep}, {1: asleep, 2: asleep}) is False


@pytest.mark.parametrize(
    ("file", "is_torchs"),
    [
        ("/conda/envs/torch/lib/python3.11/site-packages/torch/utils/data/dataloader.py", True),
        ("/src/pytorch/torch/_tensor.py", True),
        ("/conda/envs/torch/lib/python3.11/threading.py", False),
        ("/home/me/torch/train.py", False),
    ],
)
def test_a_folder_named_torch_is_not_torch(file, is_torchs):
    thread = Thread(1, (Frame(file, 1, "wait"),), Wait("lock"))
    assert waits_for_a_peer(thread, Process(1, backend="gloo")) == is_torchs
