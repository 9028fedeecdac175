"""the commands that run no ranks, from start to exit, beside Python's own start"""

import subprocess
import sys
import tempfile
from pathlib import Path

from ddp_repro.cluster.place import Place
from ddp_repro.cluster.view import View, ViewFile
from ddp_repro.outcomes.model import Frame, Rank

from .measuring import spread, timed

_RANKS, _LOG_BYTES = 1024, 300 * 10**6
_PROGRESS = (
    "2027-01-04 10:00:00 INFO train.py:88 epoch 3 step 1200 loss=0.4312 lr=0.0003 \x1b[32m4.1it/s\x1b[0m\n"
)


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:

        def show(label: str, *words: str, times: int = 9) -> None:
            printed = []
            command = [sys.executable, *(["-m", "ddp_repro", *words] if words else ["-c", ""])]
            seconds = [
                timed(
                    lambda: printed.append(
                        subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE).stdout
                    )
                )
                for _ in range(times)
            ]
            lines = printed[0].decode().splitlines()
            print(
                f"{label:<24}{spread(seconds)} {len(lines):>4} lines: {''.join(lines[:1])[:50]}", flush=True
            )

        crash = [sys.executable, "-m", "ddp_repro", "run", "cpu_tensor_sync_dist", "--python", python]
        log = subprocess.run(crash, stdout=subprocess.PIPE).stdout
        Path(scratch, "small.log").write_bytes(log)
        Path(scratch, "large.log").write_bytes(_PROGRESS.encode() * (_LOG_BYTES // len(_PROGRESS)) + log)
        _write_views(Path(scratch, "shared"))
        show("python")
        show("upgrade", "upgrade", "--from", "lightning==2.0.8", "--to", "lightning==2.3.0")
        show("list", "list")
        show("report", "report", "--html", "page.html")
        show("explain", "explain", "small.log")
        show("explain, 300 MB", "explain", "large.log", times=3)
        show(f"inspect, {_RANKS} ranks", "inspect", "shared")


def _write_views(folder: Path) -> None:
    """A hung job with a watcher for each rank, 40 frames deep, and in 20 different places."""
    for number in range(_RANKS):
        outer = [Frame("train.py", line, "main") for line in (90, 40)]
        inner = [Frame(f"/env/site-packages/lightning/loops/loop{n}.py", n, f"run{n}") for n in range(37)]
        place = Frame("/env/site-packages/torch/utils.py", 1, f"wait{0 if number % 50 else number}")
        rank = Rank(
            rank=number,
            status="timed_out",
            world_size=_RANKS,
            backend="gloo",
            versions={"lightning": "2.3.0", "torch": "2.2.2"},
            stack=(*outer, *inner, place),
        )
        where = Place(node=f"gpu{number // 8:03}", task=number, node_list=f"gpu[000-{_RANKS // 8 - 1}]")
        view = View(
            place=where, seconds=900, ranks=(rank,), expected_ranks=_RANKS, joined_at=9, stuck=(60, 900)
        )
        ViewFile(folder, where.node).write(view, 900)
