"""scan and bisect, against a loop of `uv pip install` and `python train.py`; downloads are cached first"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from ddp_repro.environments import uv
from ddp_repro.environments.interpreter import inspect_python
from ddp_repro.environments.releases import between
from ddp_repro.environments.uv_settings import sources_of

from .measuring import JOBS, timed

_PACKAGE, _OLDEST = "lightning", "1.8.6"
_COMPANIONS = ("pytorch-lightning", "tensorboard", "tensorboardX")
_CHANGES_IN_2_2 = "    os.environ.pop('PL_GLOBAL_SEED', 0)\n    assert pl.seed_everything() == 0\n"


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        loop, project = _Loop(python, Path(scratch, "venv")), Path(scratch, "project")
        project.mkdir()
        source = (JOBS / "fit.py").read_text()
        (project / "train.py").write_text(source)
        _scan(python, project, loop)
        (project / "train.py").write_text(f"import os\n{source}{_CHANGES_IN_2_2}")
        _bisect(python, project, loop)


class _Loop:
    """What one does by hand, in an environment that already has torch."""

    def __init__(self, python: str, folder: Path) -> None:
        interpreter = inspect_python(python)
        uv.make_venv(interpreter.minor_version, folder)
        self._python = str(folder / "bin/python")
        self._install(f"torch=={interpreter.versions['torch']}", "numpy<2", "setuptools<82", *_COMPANIONS)

    def time(self, versions: Sequence[str], project: Path) -> tuple[float, int]:
        """The seconds that it took, and how many of the runs passed."""
        for version in dict.fromkeys(versions):
            self._install(*self._pin(version))
        env, codes = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}, []

        def loop() -> None:
            for version in versions:
                self._install(*self._pin(version))
                done = subprocess.run([self._python, "train.py"], cwd=project, env=env, capture_output=True)
                codes.append(done.returncode)

        return timed(loop), codes.count(0)

    def _pin(self, version: str) -> list[str]:
        (release,) = between(_PACKAGE, version, version, self._python)
        # Before 2.1, `lightning` imports only with the dependencies of its day.
        dated = [f"--exclude-newer={release.day}T23:59:59Z", "--upgrade-package=pydantic"]
        return [release.pin, *dated * (version < "2.1")]

    def _install(self, *arguments: str) -> None:
        uv.pip_install(self._python, sources_of(self._python), "--compile-bytecode", *arguments)


def _ours(project: Path, *words: str) -> tuple[float, dict]:
    command, printed = [sys.executable, "-m", "ddp_repro", *words, "--json"], []
    quiet = {"cwd": project, "stderr": subprocess.DEVNULL}
    return timed(lambda: printed.append(subprocess.check_output(command, **quiet))), json.loads(printed[0])


def _scan(python: str, project: Path, loop: _Loop) -> None:
    scan = ["scan", "train.py", "--package", _PACKAGE, "--from", _OLDEST, "--python", python]
    versions = [release["version"] for release in _ours(project, *scan)[1]["releases"]]
    theirs, passed = loop.time(versions, project)
    print(f"{_PACKAGE}, {len(versions)} releases: the loop {theirs:.0f} s ({passed} passed)")
    for options in ([], ["--no-audit"]):
        ours, answer = _ours(project, *scan, *options)
        passed = sum(release["status"] == "passed" for release in answer["releases"])
        print("  scan", *options, f"{ours:.0f} s ({passed} passed): {theirs / ours:.1f}x", flush=True)


def _first_answer(project: Path, *words: str) -> tuple[float, float, dict]:
    """The seconds until the likely answer and until the confirmed one, which must be the same."""
    command = [sys.executable, "-m", "ddp_repro", *words, "--json"]
    with tempfile.TemporaryFile() as printed:
        start = time.monotonic()
        with subprocess.Popen(
            command, cwd=project, stdout=printed, stderr=subprocess.PIPE, text=True
        ) as bisect:
            told = [(time.monotonic() - start, line) for line in bisect.stderr]
        confirmed = time.monotonic() - start
        printed.seek(0)
        answer = json.load(printed)
    likely, line = next(each for each in told if each[1].startswith("Likely"))
    if not line.endswith(f" {answer['before']} → {answer['after']}\n"):
        raise SystemExit(f"the likely answer was not confirmed: {line}")
    return likely, confirmed, answer


def _bisect(python: str, project: Path, loop: _Loop) -> None:
    ends = ["--from", _OLDEST, "--to", between(_PACKAGE, _OLDEST, None, python)[-1].version]
    words = ["bisect", "train.py", "--package", _PACKAGE, *ends, "--python", python]
    _ours(project, *words)  # a failure is also tried on other companions, which no scan has fetched
    likely, confirmed, answer = _first_answer(project, *words)
    runs = [step["version"] for step in answer["steps"]]
    print(f"bisect to {answer['before']} → {answer['after']}, in {len(runs)} runs")
    for label, ours, versions in (
        ("the likely answer", likely, list(dict.fromkeys(runs))),
        ("the confirmed answer", confirmed, runs),
    ):
        theirs, _ = loop.time(versions, project)
        peer = f"the loop with its {len(versions)} runs {theirs:.0f} s"
        print(f"  {label} {ours:.1f} s, {peer}: {theirs / ours:.1f}x", flush=True)
