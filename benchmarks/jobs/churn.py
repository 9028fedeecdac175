"""Many threads and much garbage, for as many one-second rounds as its argument says.

Its output and files depend on that number alone. It needs only the standard library of Python 3.8.
"""

from __future__ import annotations

import gc
import hashlib
import os
import queue
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

POLLERS, WORKERS, BURSTS_PER_ROUND, CLIENTS_PER_BURST = 24, 4, 5, 40
ROUNDS_PER_FORK, ROUNDS_PER_SUBPROCESS, ROUNDS_PER_CHECKPOINT = 7, 19, 11


class Client:
    """Sits in a cycle, so only the collector can free its threading.local."""

    def __init__(self, number: int) -> None:
        self.local = threading.local()
        self.local.number = number
        self.retry = self.fetch

    def fetch(self) -> int:
        return self.local.number * 31 % 1009


def pause(stop: threading.Event) -> bool:
    return stop.wait(0.5)


def poll(stop: threading.Event) -> None:
    # New frames each time, so that whoever reads the stacks must allocate.
    while not pause(stop):
        Client(0)


def serve(requests: queue.Queue[int | None], replies: queue.Queue[int]) -> None:
    for number in iter(requests.get, None):
        replies.put(sum(Client(number + offset).fetch() for offset in range(CLIENTS_PER_BURST)))


def in_new_thread(number: int) -> int:
    results: list[int] = []
    thread = threading.Thread(target=lambda: results.append(Client(number).fetch()))
    thread.start()
    thread.join()
    return results[0]


def in_fork(number: int) -> int:
    pid = os.fork()
    if pid == 0:
        gc.collect()
        Path("fork.txt").write_text(str(number))
        os._exit(number % 100)
    return os.waitpid(pid, 0)[1]


def in_subprocess(number: int) -> int:
    return int(subprocess.check_output([sys.executable, "-c", f"print({number} ** 2)"]))


def main(rounds: int) -> None:
    # The warning names a pid, and this job has threads of its own.
    warnings.filterwarnings("ignore", ".*multi-threaded.*", DeprecationWarning)
    # Collections then often fall inside another thread's look at the stacks.
    gc.set_threshold(100)
    stop, requests, replies = threading.Event(), queue.Queue(), queue.Queue()
    threads = [threading.Thread(target=poll, args=[stop]) for _ in range(POLLERS)]
    threads += [threading.Thread(target=serve, args=[requests, replies]) for _ in range(WORKERS)]
    for thread in threads:
        thread.start()
    digest, started = hashlib.sha256(), time.monotonic()
    with open("log.txt", "w") as log:
        for number in range(rounds):
            results = [in_new_thread(number)]
            for burst in range(1, BURSTS_PER_ROUND + 1):
                requests.put(number + burst)
                results.append(replies.get())
                time.sleep(max(0, started + number + burst / BURSTS_PER_ROUND - time.monotonic()))
            if number % ROUNDS_PER_FORK == 0:
                results.append(in_fork(number))
            if number % ROUNDS_PER_SUBPROCESS == 0:
                results.append(in_subprocess(number))
            digest.update(repr(results).encode())
            if number % ROUNDS_PER_CHECKPOINT == 0:
                Path("checkpoint.new").write_bytes(digest.digest())
                os.replace("checkpoint.new", "checkpoint")
                print("saved round", number, file=sys.stderr)
            print(number, *results, file=log)
            print("round", number, digest.hexdigest()[:12], flush=True)
    stop.set()
    for _ in range(WORKERS):
        requests.put(None)
    for thread in threads:
        thread.join()
    print("done")


if __name__ == "__main__":
    main(int(sys.argv[1]))
