"""a one-minute job that fills two cores, watched and not, in turns"""

import os
import subprocess
import time
from statistics import median

from ddp_repro.launching.folder import reserved_port
from ddp_repro.running.building import make_job
from ddp_repro.running.options import JobOptions
from ddp_repro.running.run import run

from .measuring import JOBS, expect

_TRIAL_STEPS = 300


def main(python: str) -> None:
    steps = round(_TRIAL_STEPS * 60 / _unwatched(python, _TRIAL_STEPS))
    unwatched, watched, cpu = [], [], []
    for _ in range(3):
        unwatched.append(_unwatched(python, steps))
        before = time.process_time()
        outcome = expect(
            run(make_job(JOBS / "long.py", JobOptions(ranks=2, args=[steps], python=python))), "passed"
        )
        cpu.append(time.process_time() - before)
        watched.append(_training_time(outcome.ranks[0].output))
    for label, seconds in {"unwatched": unwatched, "watched": watched}.items():
        print(f"{label:<11}{', '.join(f'{each:.1f} s' for each in seconds)}")
    slowdown = median(watched) / median(unwatched) - 1
    print(f"medians: {slowdown:+.1%}; the watcher used {median(cpu):.2f} s of CPU")


def _unwatched(python: str, steps: int) -> float:
    with reserved_port() as port:
        shared = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "WORLD_SIZE": "2",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        ranks = [
            subprocess.Popen(
                [python, JOBS / "long.py", str(steps)],
                env={**os.environ, **shared, "RANK": rank},
                stdout=subprocess.PIPE,
                text=True,
            )
            for rank in "01"
        ]
        outputs = [rank.communicate()[0] for rank in ranks]
    return _training_time(outputs[0])


def _training_time(output: str) -> float:
    return float(output.partition("trained for")[2].split()[0])
