"""a job with many threads and much garbage, under `watch` and alone, on each Python at once"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from .commands import DDP_REPRO, inspect, started
from .measuring import JOBS

_JOB = JOBS / "churn.py"
_SUPPORTED = [f"python3.{minor}" for minor in range(8, 16)]
_LONGEST_SILENCE = 30.0  # the job prints every second
_BETWEEN_INSPECTIONS = 10.0


@dataclass(frozen=True)
class Ending:
    code: int | None
    """None for a job that froze."""
    files: dict[str, bytes]
    """What it wrote, with `stdout` and `stderr`."""
    stacks_seen: list[bool]
    """For each inspection, whether the watcher had the job's stack."""


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("endurance")
    group.add_argument("--minutes", type=float, default=30, help="the job's length; 30 by default")
    group.add_argument(
        "--interpreters", nargs="+", metavar="PYTHON", help="by default python3.8 to python3.15 on PATH"
    )


def main(options: argparse.Namespace) -> None:
    versions = {python: _version(python) for python in options.interpreters or _SUPPORTED}
    absent = [python for python, version in versions.items() if not version]
    if absent and (options.interpreters or len(absent) == len(versions)):
        raise SystemExit(f"cannot run {', '.join(absent)}")
    if absent:
        print(f"not on PATH, so left out: {', '.join(absent)}", flush=True)
    rounds, began, stop = max(round(options.minutes * 60), 1), time.monotonic(), Event()
    with ThreadPoolExecutor(len(versions)) as pool:
        try:
            trials = [pool.submit(_compare, *each, rounds, stop) for each in versions.items() if each[1]]
            same = [trial.result() for trial in trials]
        finally:
            stop.set()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cores = (usage.ru_utime + usage.ru_stime) / (time.monotonic() - began)
    print(f"{sum(same)} of {len(same)} Pythons ended as they do alone; {cores:.2f} cores were in use")
    if not all(same):
        raise SystemExit(1)


def _version(python: str) -> str | None:
    """None also for a version manager's shim that has nothing behind it."""
    if not shutil.which(python):
        return None
    answer = subprocess.run([python, "--version"], capture_output=True, text=True)
    return answer.stdout.strip() if answer.returncode == 0 else None


def _compare(python: str, version: str, rounds: int, stop: Event) -> bool:
    command = [str(Path(shutil.which(python) or python).absolute()), str(_JOB), str(rounds)]
    with ThreadPoolExecutor(2) as pool:
        alone, watched = pool.map(lambda watch: _run(command, watch, stop), (False, True))
    problems = _problems(alone, watched)
    seen = f"{sum(watched.stacks_seen)} of {len(watched.stacks_seen)} inspections had its stack"
    sys.stdout.write(f"{version:<17}{'; '.join(problems) or 'same output, files and exit code'} ({seen})\n")
    sys.stdout.flush()
    return not problems


def _problems(alone: Ending, watched: Ending) -> list[str]:
    for how, ending in (("alone", alone), ("under watch", watched)):
        if ending.code is None:
            return [f"FROZE {how} after {len(ending.files['stdout'].splitlines())} s"]
    names = sorted(alone.files.keys() | watched.files.keys())
    problems = [f"{name} differs" for name in names if alone.files.get(name) != watched.files.get(name)]
    if alone.code or watched.code:
        problems.append(f"exit code {alone.code} alone, {watched.code} under watch")
    if problems:
        problems.append(f"stderr under watch ends with {watched.files['stderr'][-300:]!r}")
    if 2 * sum(watched.stacks_seen) <= len(watched.stacks_seen):
        problems.append("the watcher did not keep reading its stacks, so this proves nothing")
    return problems


def _run(command: Sequence[str], watch: bool, stop: Event) -> Ending:
    with tempfile.TemporaryDirectory(prefix="endurance-") as scratch:
        folder, shared = Path(scratch, "job"), Path(scratch, "shared")
        folder.mkdir()
        prefix = [*DDP_REPRO, "watch", "--dir", str(shared), "--"] if watch else []
        stacks_seen, next_inspection = [], time.monotonic() + _BETWEEN_INSPECTIONS
        with (
            open(folder / "stdout", "wb") as stdout,
            open(folder / "stderr", "wb") as stderr,
            started([*prefix, *command], cwd=folder, stdout=stdout, stderr=stderr) as process,
        ):
            while not stop.wait(1) and process.poll() is None:
                if time.time() - (folder / "stdout").stat().st_mtime > _LONGEST_SILENCE:
                    break
                if watch and time.monotonic() > next_inspection:
                    next_inspection += _BETWEEN_INSPECTIONS
                    stacks_seen.append(_has_stack(shared))
            code = process.poll()
        return Ending(code, {path.name: path.read_bytes() for path in folder.iterdir()}, stacks_seen)


def _has_stack(shared: Path) -> bool:
    outcome = inspect(shared)
    processes = (*outcome.ranks, *outcome.launchers) if outcome else ()
    return any(frame.file == str(_JOB) for process in processes for frame in process.stack)
