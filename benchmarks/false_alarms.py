"""200 slow but healthy jobs, while a spinning process for each core competes with them"""

import os
import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from ddp_repro.launching.servers import Servers
from ddp_repro.running.building import make_job
from ddp_repro.running.options import JobOptions
from ddp_repro.running.run import run

_SLOW = Path(__file__).parents[1] / "tests" / "jobs" / "slow.py"
_RUNS, _AT_ONCE, _EVERY_NTH_COLD = 200, 2, 10
_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"


def main(python: str) -> None:
    ways = subprocess.check_output([python, _SLOW, "--list"], text=True).split()
    choose = random.Random(0)
    plans = [(ways[n % len(ways)], choose.randrange(2), choose.uniform(0.8, 3)) for n in range(_RUNS)]
    with ExitStack() as stack:
        servers = stack.enter_context(closing(Servers()))
        for _ in os.sched_getaffinity(0):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN])).kill)

        def status(number: int) -> str:
            job = make_job(_SLOW, JobOptions(ranks=2, args=plans[number], python=python, timeout=120))
            outcome = run(job, servers if number % _EVERY_NTH_COLD else None)
            if outcome.status != "passed":
                print(plans[number], outcome, flush=True)
            return outcome.status

        statuses = Counter(stack.enter_context(ThreadPoolExecutor(_AT_ONCE)).map(status, range(_RUNS)))
    print(f"{len(ways)} ways of being slow: {dict(statuses)}")
    if statuses["passed"] != _RUNS:
        raise SystemExit(1)
