"""time per rank, memory and open files, with more ranks and after many runs"""

from contextlib import closing
from statistics import median

import psutil

from ddp_repro.launching.servers import Servers
from ddp_repro.running.building import make_job
from ddp_repro.running.options import JobOptions
from ddp_repro.running.run import run

from .measuring import JOBS, expect, timed


def main(python: str) -> None:
    with closing(Servers()) as servers:

        def fit(ranks: int, times: int) -> float:
            job = make_job(JOBS / "fit.py", JobOptions(ranks=ranks, args=[ranks], python=python))
            return median(timed(lambda: expect(run(job, servers), "passed")) for _ in range(times))

        fit(2, 4)
        _show("2 ranks, runs 5 to 24", 2, fit(2, 20))
        fit(2, 456)
        _show("2 ranks, runs 481 to 500", 2, fit(2, 20))
        fit(8, 4)
        _show("8 ranks", 8, fit(8, 20))


def _show(label: str, ranks: int, seconds: float) -> None:
    me = psutil.Process()
    servers = me.children(recursive=True)
    memory = sum(server.memory_full_info().pss for server in servers) / ranks / 2**20
    files = sum(server.num_fds() for server in servers) / ranks
    print(
        f"{label:<25}per rank: {seconds / ranks:.3f} s, {memory:.0f} MB, {files:.0f} files;",
        f"controller: {me.memory_info().rss / 2**20:.1f} MB, {me.num_fds()} files",
        flush=True,
    )
