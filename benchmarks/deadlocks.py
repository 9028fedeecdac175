"""from the last rank blocking until `run` has ended the ranks and returned `hung`"""

import re
import time
from contextlib import closing

from ddp_repro.launching.servers import Servers
from ddp_repro.running.building import make_job
from ddp_repro.running.options import JobOptions
from ddp_repro.running.run import run

from .measuring import JOBS, expect, spread


def main(python: str) -> None:
    with closing(Servers()) as servers:
        for kind in ("collectives", "point-to-point", "group creation", "rendezvous"):
            delays = []
            for _ in range(6):
                job = make_job(
                    JOBS / "deadlock.py", JobOptions(ranks=2, args=[kind], python=python, timeout=30)
                )
                outcome = run(job, servers)
                returned = time.monotonic()
                output = "".join(rank.output for rank in expect(outcome, "hung").ranks)
                delays.append(returned - max(map(float, re.findall(r"blocking at ([\d.]+)", output))))
            print(f"torch {outcome.versions['torch']:<14}{kind:<16}{spread(delays)}", flush=True)
