"""Layers: folders of packages that go ahead of an interpreter's own, which stays as it is."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import HarnessError
from ..inrank.ddp_inrank import LAYER
from . import cache, uv
from .flavours import FLAVOURED
from .interpreter import Interpreter, inspect_python
from .uv_settings import sources_of

# torch finds these by their place beside it.
BESIDE_TORCH = ("nvidia-", "cuda-", "triton")
_ROOM_FOR_TORCH, _ROOM_OTHERWISE = 8 * 2**30, 2**28


def layer(base: Interpreter, pins: Sequence[str]) -> str:
    """A folder with exactly these `name==version` pins, and none of their dependencies."""
    sources = sources_of(base.users_python)

    def build(folder: Path) -> None:
        large = any(pin.startswith(("torch==", *BESIDE_TORCH)) for pin in pins)
        check_room(folder, large)
        if large:
            print(f"installing {pins[0]}, which takes several GB", file=sys.stderr)
        # With `==`, a version without a flavour stands for any.
        exact = [pin.replace("==", "===") if pin.partition("==")[0] in FLAVOURED else pin for pin in pins]
        uv.pip_install(base.python, sources, "--no-deps", f"--target={folder / LAYER}", *exact)

    label = pins[0].replace("==", "-") + f"-and-{len(pins) - 1}-more" * (len(pins) > 1)
    return str(cache.entry(f"{label}-py{base.minor_version}", [sorted(pins), sources.key], build) / LAYER)


def check_room(folder: Path, for_torch: bool) -> None:
    needed, free = _ROOM_FOR_TORCH if for_torch else _ROOM_OTHERWISE, shutil.disk_usage(folder).free
    if free < needed:
        raise HarnessError(
            f"an install needs {needed / 2**30:.1f} GB, and {folder} has {free / 2**30:.1f} GB free: "
            "run `ddp-repro cache prune`, or set DDP_REPRO_CACHE and UV_CACHE_DIR"
        )


def bare_python(version: str, original: Interpreter) -> Interpreter:
    folder = cache.entry(f"python-{version}", version, lambda folder: uv.make_venv(version, folder))
    return replace(inspect_python(str(folder / "bin/python")), stands_in_for=original.users_python)
