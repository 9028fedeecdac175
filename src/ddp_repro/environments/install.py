"""Installs an environment of the matrix."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ..errors import UsageError
from . import layers, uv
from .matrix import Environment
from .uv_settings import sources_of

_RECIPE = "ddp-repro-recipe.json"


def create(environment: Environment, folder: Path) -> None:
    """Make `folder` a virtual environment with exactly this recipe, unless it is one already."""
    recipe, done = folder / _RECIPE, msgspec.json.encode(environment)
    if recipe.is_file():
        if recipe.read_bytes() == done and not environment.floats and (folder / "bin/python").exists():
            return
        shutil.rmtree(folder)
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} holds something else: name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    recipe.touch()  # empty until the install is whole
    layers.check_room(folder, "torch" in environment.packages)
    uv.make_venv(environment.python, folder)
    python = str(folder / "bin/python")
    bare = environment.without_dependencies
    wanted = [name for name in environment.packages if name not in bare]
    # Lightning imported pkg_resources without asking for setuptools.
    _install(environment, python, [*wanted, *environment.also, "numpy", "setuptools"])
    if bare:
        _install(environment, python, ["--no-deps", *bare])
    recipe.write_bytes(done)


def develop(environment: Environment) -> None:
    """Install the project's development dependencies into this interpreter, at these versions."""
    _install(environment, sys.executable, ["--group=dev"])


def _install(environment: Environment, python: str, arguments: Sequence[str]) -> None:
    pins = environment.pins
    if "lightning" in pins:  # which depends on its twin at any version
        pins = {"pytorch-lightning": pins["lightning"], **pins}
    bound = [f"--exclude-newer={environment.as_of}T00:00:00Z"] if environment.as_of else []
    if bound and "torch" in pins:  # PyTorch's own indexes give no upload times
        bound.append("--exclude-newer-package=torch=false")
    constraints = [f"{name}=={version}" for name, version in pins.items()]
    sources = sources_of(sys.executable)
    uv.pip_install(python, sources, "--compile-bytecode", *bound, *arguments, constraints=constraints)
