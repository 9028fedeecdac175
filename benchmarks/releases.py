"""scan and bisect, against a loop of `uv pip install` and `python train.py`; downloads are cached first"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ddp_repro.environments import uv
from ddp_repro.environments.interpreter import inspect_python
from ddp_repro.environments.releases import between

from .measuring import JOBS, timed

_OLDEST = {"pytorch-lightning": "1.8.0", "lightning": "1.8.6"}
_COMPANIONS = ("pytorch-lightning", "tensorboard", "tensorboardX")
_EVERY_NTH = 8  # the loop over all releases takes ten minutes for each package
_CHANGES_IN_2_2 = "    os.environ.pop('PL_GLOBAL_SEED', 0)\n    assert pl.seed_everything() == 0\n"


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        loop, project = _Loop(python, Path(scratch, "venv")), Path(scratch, "project")
        project.mkdir()
        for package, oldest in _OLDEST.items():
            module = "lightning.pytorch" if package == "lightning" else "pytorch_lightning"
            source = (JOBS / "fit.py").read_text().replace("lightning.pytorch", module)
            (project / "train.py").write_text(source)
            _scan(package, oldest, python, project, loop)
        (project / "train.py").write_text(f"import os\n{source}{_CHANGES_IN_2_2}")
        _bisect(package, oldest, python, project, loop)


class _Loop:
    """What one does by hand, in an environment that already has torch."""

    def __init__(self, python: str, folder: Path) -> None:
        interpreter = inspect_python(python)
        uv.make_venv(interpreter.minor_version, folder)
        self._python = str(folder / "bin/python")
        self._install(f"torch=={interpreter.versions['torch']}", "numpy<2", "setuptools<82", *_COMPANIONS)

    def time(self, package: str, versions: Sequence[str], project: Path) -> tuple[float, int]:
        """The seconds that it took, and how many of the runs passed."""
        for version in dict.fromkeys(versions):
            self._install(*self._pin(package, version))
        env, codes = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}, []

        def loop() -> None:
            for version in versions:
                self._install(*self._pin(package, version))
                done = subprocess.run([self._python, "train.py"], cwd=project, env=env, capture_output=True)
                codes.append(done.returncode)

        return timed(loop), codes.count(0)

    def _pin(self, package: str, version: str) -> list[str]:
        (release,) = between(package, version, version)
        if package == "pytorch-lightning":  # uv rejects what some 1.8 releases declare
            return [release.pin, "--no-deps"]
        # Before 2.1, `lightning` imports only with the dependencies of its day.
        dated = [f"--exclude-newer={release.day}T23:59:59Z", "--upgrade-package=pydantic"]
        return [release.pin, *dated * (version < "2.1")]

    def _install(self, *arguments: str) -> None:
        uv.pip_install(self._python, "--compile-bytecode", *arguments)


def _ours(project: Path, *words: str) -> tuple[float, dict]:
    command, printed = [sys.executable, "-m", "ddp_repro", *words, "--json"], []
    quiet = {"cwd": project, "stderr": subprocess.DEVNULL}
    return timed(lambda: printed.append(subprocess.check_output(command, **quiet))), json.loads(printed[0])


def _scan(package: str, oldest: str, python: str, project: Path, loop: _Loop) -> None:
    scan = ["scan", "train.py", "--package", package, "--from", oldest, "--python", python]
    releases = _ours(project, *scan, "--jobs=2", "--ranks=2")[1]["releases"]
    sample = [release["version"] for release in releases[_EVERY_NTH // 2 :: _EVERY_NTH]]
    seconds, passed = loop.time(package, sample, project)
    theirs = seconds / len(sample) * len(releases)
    print(f"{package}: the loop took {seconds:.0f} s for {len(sample)} releases ({passed} passed),", end=" ")
    print(f"which makes {theirs:.0f} s for all {len(releases)}", flush=True)
    for options in ([], ["--jobs=2"]):
        ours, answer = _ours(project, *scan, *options)
        passed = sum(release["status"] == "passed" for release in answer["releases"])
        print(
            f"  {' '.join(['scan', *options]):<15}{ours:.0f} s, {theirs / ours:.1f}x ({passed} passed)",
            flush=True,
        )


def _bisect(package: str, oldest: str, python: str, project: Path, loop: _Loop) -> None:
    ends = ["--from", oldest, "--to", between(package, oldest, None)[-1].version]
    ours, answer = _ours(project, "bisect", "train.py", "--package", package, *ends, "--python", python)
    tried = list(dict.fromkeys(step["version"] for step in answer["steps"]))
    theirs, _ = loop.time(package, tried, project)
    print(
        f"bisect to {answer['before']} → {answer['after']}: {ours:.0f} s for {len(answer['steps'])} runs;",
        end=" ",
    )
    print(f"the loop {theirs:.0f} s for {len(tried)}, without confirming: {theirs / ours:.1f}x")
