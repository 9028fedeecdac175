"""the cost of keeping histories: on each step, over a million calls, and in `inspect`"""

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

from .measuring import JOBS, spread, timed

_OURS = [sys.executable, "-m", "ddp_repro"]
_ENV = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
_RANKS = 1024


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for seconds, steps in ((0.1, 400), (0.002, 1500)):
            _step_cost([python, JOBS / "steps.py", str(seconds), str(steps)], Path(scratch, "steps"))
        shared = Path(scratch, "million")
        subprocess.run([*_watch(shared), python, JOBS / "million.py", shared], env=_ENV, check=True)
        _inspect(Path(scratch, "steps"), Path(scratch, "cluster"))


def _watch(shared: Path) -> list[str | Path]:
    return [*_OURS, "watch", "--dir", shared, "--"]


def _step_cost(command: list[str | Path], shared: Path) -> None:
    printed = subprocess.run(
        [*_watch(shared), *command], env=_ENV, capture_output=True, text=True, check=True
    )
    plain, recorded = (
        1000 * float(each) for each in re.findall(r"steps (0\.\d+) (0\.\d+)", printed.stdout)[0]
    )
    print(
        f"a step of {plain:.2f} ms takes {recorded:.2f} ms when recorded: {recorded / plain - 1:+.1%}",
        flush=True,
    )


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
