"""the cost of recording: on each step, over a million calls, over 10 million samples, and in `inspect`"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from ddp_repro.cluster.place import Place
from ddp_repro.cluster.view import ViewFile, read_views
from ddp_repro.history.model import History, pack, unpack
from ddp_repro.inrank.ddp_inrank import AUDIT, IN_DETAIL

from .measuring import JOBS, spread, timed

_OURS = [sys.executable, "-m", "ddp_repro"]
_ENV = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
_RANKS = 1024


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for level in ("1", IN_DETAIL):
            for seconds, steps, ballast in ((0.1, 360, 0), (0.1, 360, 100_000_000), (0.002, 1500, 0)):
                print(f"{'upgrade' if level == IN_DETAIL else 'run'}, {ballast:,} more parameters:", end=" ")
                job = [python, JOBS / "steps.py", str(seconds), str(steps), str(ballast)]
                _step_cost(["env", f"{AUDIT}={level}", *job], Path(scratch, "steps"))
        subprocess.run(
            [*_OURS, "run", JOBS / "samples.py", "--ranks=2", "--python", python], env=_ENV, check=True
        )
        shared = Path(scratch, "million")
        subprocess.run([*_watch(shared), python, JOBS / "million.py", shared], env=_ENV, check=True)
        _inspect(Path(scratch, "steps"), Path(scratch, "cluster"))


def _watch(shared: Path) -> list[str | Path]:
    return [*_OURS, "watch", "--dir", shared, "--"]


def _step_cost(command: list[str | Path], shared: Path) -> None:
    printed = subprocess.run(
        [*_watch(shared), *command], env=_ENV, capture_output=True, text=True, check=True
    )
    plain, recorded, first = (
        1000 * float(each) for each in re.findall(r"steps (0\.\d+) (0\.\d+) (\d\.\d+)", printed.stdout)[0]
    )
    cost = f"{recorded / plain - 1:+.1%}; the first takes {first:.0f} ms"
    print(f"a step of {plain:.2f} ms takes {recorded:.2f} ms when recorded: {cost}", flush=True)


def _inspect(recorded: Path, folder: Path) -> None:
    """Many ranks get a real rank's full history. No two are the same, and one has a stray call."""
    view = max(read_views(recorded), key=lambda view: view.start)
    real = unpack(view.histories[0], History)
    name, channel = max(real.channels.items(), key=lambda each: each[1].end)
    for number in range(_RANKS):
        own = replace(
            channel, members=tuple(range(_RANKS)), number=[each + number for each in channel.number]
        )
        if number == 700:
            stray = replace(channel.sites[0], key=1, total=1)
            own = replace(own, sites=[*own.sites, stray], site=[*own.site[:-1], len(own.sites)])
            own = replace(own, form=[*own.form[:-1], 0])
        rank = replace(view.ranks[0], rank=number, status="timed_out", left=None, world_size=_RANKS)
        place = Place(node=f"gpu{number // 8:03}", task=number)
        histories = {number: pack(replace(real, channels={name: own}))}
        shown = replace(
            view, place=place, ranks=(rank,), expected_ranks=_RANKS, histories=histories, ended=False
        )
        ViewFile(folder, place.node).write(replace(shown, stuck=(1, view.seconds)), view.seconds)
    reports = []
    inspect = [*_OURS, "inspect", folder]
    seconds = [timed(lambda: reports.append(subprocess.run(inspect, capture_output=True))) for _ in range(5)]
    lines = reports[0].stdout.decode().splitlines()
    print(
        f"inspect, {_RANKS} ranks with {len(channel.site)} calls each: {spread(seconds)} {len(lines)} lines"
    )
    print(*lines[:2], sep="\n")
