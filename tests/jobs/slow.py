"""Healthy jobs that look stuck for a while. Arguments: the way, the slow rank, and for how many seconds."""

import concurrent.futures
import contextlib
import datetime
import multiprocessing
import os
import queue
import select
import signal
import subprocess
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

ALONE = {}
TOGETHER = {}


def alone(way):
    """Run by the slow rank, while its peer waits in a barrier."""
    ALONE[way.__name__] = way


def together(way):
    TOGETHER[way.__name__] = way


@alone
def sleeps(seconds):
    time.sleep(seconds)


@alone
def computes(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        torch.ones(200, 200).mm(torch.ones(200, 200))


@alone
def naps_on_an_event(seconds):
    threading.Event().wait(seconds)


@alone
def selects(seconds):
    select.select([], [], [], seconds)


@alone
def loads_data(seconds):
    list(DataLoader([0, 1], num_workers=1, collate_fn=lambda batch: time.sleep(seconds / 2)))


@alone
def waits_for_a_program(seconds):
    subprocess.run(["sleep", str(seconds)], check=True)


@alone
def waits_for_a_python_child(seconds):
    subprocess.run([sys.executable, "-c", f"import time; time.sleep({seconds})"], check=True)


@alone
def waits_for_a_fork(seconds):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(seconds,))
    child.start()
    child.join()


@alone
def waits_for_a_future(seconds):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(time.sleep, seconds).result()


@alone
def waits_for_a_timer(seconds):
    results = queue.Queue()
    threading.Timer(seconds, results.put, [None]).start()
    results.get()


@alone
def waits_for_an_alarm(seconds):
    rung = threading.Event()
    signal.signal(signal.SIGALRM, lambda *arguments: rung.set())
    signal.setitimer(signal.ITIMER_REAL, seconds)
    rung.wait()


@alone
def is_stopped_for_a_while(seconds):
    with subprocess.Popen(["sh", "-c", f"sleep {seconds}; kill -CONT {os.getpid()}"]):
        os.kill(os.getpid(), signal.SIGSTOP)


@together
def sends_from_a_thread(seconds, is_slow):
    peer = 1 - dist.get_rank()
    timer = threading.Timer(seconds if is_slow else 0, dist.send, [torch.ones(1), peer])
    timer.start()
    dist.recv(torch.ones(1), peer)
    timer.join()


@together
def catches_a_short_timeout(seconds, is_slow):
    group = dist.new_group(timeout=datetime.timedelta(seconds=seconds + 2))
    if is_slow:
        with contextlib.suppress(RuntimeError):
            dist.all_reduce(torch.ones(1), group=group)


@together
def catches_a_timeout_of_one_wait(seconds, is_slow):
    group = dist.new_group()
    if is_slow:
        with contextlib.suppress(RuntimeError):
            dist.irecv(torch.ones(1), 1 - dist.get_rank(), group).wait(datetime.timedelta(seconds=seconds))


@together
def creates_a_group_late(seconds, is_slow):
    time.sleep(seconds * is_slow)
    dist.new_group()


@together
def repeats_one_collective(seconds, is_slow, size=1):
    end, tensor = time.monotonic() + seconds, torch.zeros(size)
    while not tensor[0]:
        tensor[0] = time.monotonic() > end
        dist.all_reduce(tensor)


@together
def moves_large_tensors(seconds, is_slow):
    TOGETHER["repeats_one_collective"](seconds, is_slow, size=30_000_000)


def main(way, slow_rank, seconds):
    is_slow, seconds = os.environ["RANK"] == slow_rank, float(seconds)
    time.sleep(seconds * (is_slow and way == "starts_late"))
    dist.init_process_group("gloo")
    if way in TOGETHER:
        TOGETHER[way](seconds, is_slow)
    elif is_slow and way != "starts_late":
        ALONE[way](seconds)
    dist.barrier()


if __name__ == "__main__":
    if sys.argv[1] == "--list":
        print("starts_late", *ALONE, *TOGETHER)
    else:
        main(*sys.argv[1:])
