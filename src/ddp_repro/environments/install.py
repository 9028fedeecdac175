"""Installs an environment of the matrix, through uv."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
from uv import find_uv_bin

from ..errors import HarnessError, UsageError
from .matrix import LIGHTNING_NAMES, MALICIOUS_RELEASES, Environment

_RECIPE = "ddp-repro-recipe.json"


def create(environment: Environment, folder: Path) -> None:
    """Make `folder` a virtual environment with exactly this recipe, unless it is one already."""
    recipe, done = folder / _RECIPE, msgspec.json.encode(environment)
    if recipe.is_file():
        if recipe.read_bytes() == done and not environment.floats and (folder / "bin/python").exists():
            return
        shutil.rmtree(folder)
    elif folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder} holds something else: name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    recipe.touch()  # empty until the install is whole
    _uv("venv", "--no-project", "--allow-existing", "--python", _find_python(environment.python), str(folder))
    python = str(folder / "bin/python")
    bare = environment.without_dependencies
    # Lightning imported pkg_resources without asking for setuptools.
    wanted = [name for name in environment.packages if name not in bare]
    _install(environment, python, [*wanted, *environment.also, "numpy", "setuptools"])
    if bare:
        _install(environment, python, ["--no-deps", *bare])
    recipe.write_bytes(done)


def develop(environment: Environment) -> None:
    """Install the project's development dependencies into this interpreter, at these versions."""
    _install(environment, sys.executable, ["--group", "dev"])


def _install(environment: Environment, python: str, arguments: Sequence[str]) -> None:
    pins = environment.pins
    if "lightning" in pins:  # which depends on its twin at any version
        pins = {"pytorch-lightning": pins["lightning"], **pins}
    constraints = [
        *(f"{name}=={version}" for name, version in pins.items()),
        *(f"{name}!={release}.*" for name in LIGHTNING_NAMES for release in MALICIOUS_RELEASES),
    ]
    bound = []
    if environment.as_of:
        # PyTorch's own indexes give no upload times.
        bound = [
            f"--exclude-newer={environment.as_of}T00:00:00Z",
            *["--exclude-newer-package=torch=false"] * ("torch" in pins),
        ]
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        print(*constraints, sep="\n", file=file, flush=True)
        _uv("pip", "install", "--compile-bytecode", "--python", python, "-c", file.name, *bound, *arguments)


def _find_python(version: str) -> str:
    """uv looks on PATH, and downloads one if it may; it does not see pyenv's inactive versions."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return str(max(pyenv.glob(f"versions/{version}.*/bin/python{version}"), default=version))


def _uv(*arguments: str) -> None:
    if subprocess.run([find_uv_bin(), "--quiet", *arguments]).returncode:
        raise HarnessError(f"uv {arguments[0]} failed, for the reason above")
