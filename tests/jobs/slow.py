"""Healthy jobs that look stuck for a while. Arguments: the way, the slow rank, and for how many seconds."""

import asyncio
import concurrent.futures
import contextlib
import datetime
import multiprocessing
import os
import queue
import select
import signal
import socket
import struct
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
    list(
        DataLoader(
            [0, 1],
            num_workers=1,
            collate_fn=lambda batch: time.sleep(seconds / 2),
            multiprocessing_context="fork",
        )
    )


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


@alone
def waits_for_a_signal_from_a_helper(seconds):
    came = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *arguments: came.set())
    with subprocess.Popen(["sh", "-c", f"sleep {seconds}; kill -USR1 {os.getpid()}"]):
        came.wait()


@alone
def waits_to_be_interrupted(seconds):
    with subprocess.Popen(["sh", "-c", f"sleep {seconds}; kill -INT {os.getpid()}"]):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            threading.Event().wait()


@alone
def waits_for_a_child_under_timeout(seconds):
    subprocess.run(
        ["timeout", str(seconds), sys.executable, "-c", "import threading; threading.Event().wait()"]
    )


@alone
def waits_for_a_childs_alarm(seconds):
    code = f"import signal, threading; signal.setitimer(0, {seconds}); threading.Event().wait()"
    subprocess.run([sys.executable, "-c", code])


@alone
def waits_for_a_child_that_a_helper_ends(seconds):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        subprocess.Popen(["sh", "-c", f"sleep {seconds}; kill {child.pid}"])
        child.wait()


@alone
def catches_a_sockets_own_timeout(seconds):
    ours, theirs = socket.socketpair()
    ours.setsockopt(
        socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", *divmod(int(seconds * 1e6), 10**6))
    )
    with theirs, contextlib.suppress(OSError):
        ours.recv(1)


@alone
def waits_for_a_fork_servers_child(seconds):
    child = multiprocessing.get_context("forkserver").Process(target=time.sleep, args=(seconds,))
    child.start()
    child.join()


@alone
def awaits_a_signal_in_a_loop(seconds):
    async def wait():
        came = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, came.set)
        with subprocess.Popen(["sh", "-c", f"sleep {seconds}; kill -USR1 {os.getpid()}"]):
            await came.wait()

    asyncio.run(wait())


@alone
def reads_the_end_of_a_pipeline(seconds):
    subprocess.run(f"(sleep {seconds}; echo) | cat | cat", shell=True, check=True, capture_output=True)


@alone
def waits_for_a_loop_in_a_thread(seconds):
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    asyncio.run_coroutine_threadsafe(asyncio.sleep(seconds), loop).result()


@alone
def waits_for_a_pool(seconds):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(time.sleep, [seconds])


@alone
def waits_for_a_managers_event(seconds):
    context = multiprocessing.get_context("fork")
    with context.Manager() as manager:
        event = manager.Event()
        setter = context.Process(target=lambda: (time.sleep(seconds), event.set()))
        setter.start()
        event.wait()
        setter.join()  # it needs the manager until it has its reply


@alone
def waits_for_a_shared_lock(seconds):
    context = multiprocessing.get_context("fork")
    semaphore = context.Semaphore(0)
    context.Process(target=lambda: (time.sleep(seconds), semaphore.release())).start()
    semaphore.acquire()


@alone
def waits_for_a_connection(seconds):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket, time; time.sleep({seconds}); socket.create_connection({server.getsockname()})"
        with subprocess.Popen([sys.executable, "-c", code]):
            server.accept()


@together
def sends_from_a_pools_callback(seconds, is_slow):
    peer = 1 - dist.get_rank()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        sent = pool.apply_async(
            time.sleep, [seconds * is_slow], callback=lambda _: dist.send(torch.ones(1), peer)
        )
        dist.recv(torch.ones(1), peer)
        sent.wait()


@together
def gets_a_key_that_a_helper_sets(seconds, is_slow):
    def set_late():
        time.sleep(seconds)
        dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])).set("late", "1")

    store = dist.TCPStore(
        os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), timeout=datetime.timedelta(hours=1)
    )
    if is_slow:
        multiprocessing.get_context("fork").Process(target=set_late).start()
    store.get("late")


@together
def catches_a_timeout_of_the_store(seconds, is_slow):
    if is_slow:
        with contextlib.suppress(RuntimeError):
            dist.distributed_c10d._get_default_store().wait(["never"], datetime.timedelta(seconds=seconds))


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
