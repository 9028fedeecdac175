"""Layers: folders of packages that go ahead of an interpreter's own, which stays as it is."""

import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path

from ..errors import HarnessError
from ..inrank.ddp_inrank import LAYER
from . import cache, releases, uv
from .interpreter import Interpreter, inspect_python

# torch finds these by their place beside it.
_BESIDE_TORCH = ("nvidia-", "cuda-", "triton")
_ROOM_FOR_TORCH, _ROOM_OTHERWISE = 8 * 2**30, 2**28


def layer(base: Interpreter, pins: Sequence[str]) -> str:
    """A folder with exactly these `name==version` pins, and none of their dependencies."""

    def build(folder: Path) -> None:
        large = any(pin.startswith(("torch==", *_BESIDE_TORCH)) for pin in pins)
        check_room(folder, large)
        if large:
            print(f"installing {pins[0]}, which takes several GB", file=sys.stderr)
        uv.pip_install(base.python, "--no-deps", f"--target={folder / LAYER}", *pins)

    label = pins[0].replace("==", "-") + f"-and-{len(pins) - 1}-more" * (len(pins) > 1)
    return str(cache.entry(f"{label}-py{base.minor_version}", sorted(pins), build) / LAYER)


def check_room(folder: Path, for_torch: bool) -> None:
    needed, free = _ROOM_FOR_TORCH if for_torch else _ROOM_OTHERWISE, shutil.disk_usage(folder).free
    if free < needed:
        raise HarnessError(
            f"an install needs {needed / 2**30:.1f} GB, and {folder} has {free / 2**30:.1f} GB free: "
            "run `ddp-repro cache prune`, or set DDP_REPRO_CACHE and UV_CACHE_DIR"
        )


def bare_python(version: str) -> Interpreter:
    folder = cache.entry(f"python-{version}", version, lambda folder: uv.make_venv(version, folder))
    return inspect_python(str(folder / "bin/python"))


def missing_for(
    base: Interpreter, requirements: Sequence[str], as_of: date | None, undated: Collection[str] = ()
) -> list[str]:
    """The pins to add so that the requirements hold. What is installed stays wherever it can."""
    installed = base.distributions
    key = ["resolution", base.minor_version, base.versions, sorted(requirements), str(as_of), sorted(undated)]
    if (known := cache.recall([key, uv.sources().indexes])) is not None:
        return list(known)
    bound = []
    if as_of:
        exempt = {*undated, *([] if releases.has_dates("torch") else ["torch"])}
        bound = [
            f"--exclude-newer={as_of}T00:00:00Z",
            *(f"--exclude-newer-package={name}=false" for name in exempt),
        ]

    def resolve(kept: Collection[str]) -> list[str]:
        # uv is shown a copy of the metadata, so it cannot so much as lock the user's environment.
        with tempfile.TemporaryDirectory() as copy:
            for name in kept:
                info = Path(copy, f"{name.replace('-', '_')}-{installed[name].version}.dist-info")
                info.mkdir()
                (info / "METADATA").write_text(installed[name].repaired_metadata)
            plan = uv.pip_install(base.python, "--dry-run", f"--target={copy}", *bound, *requirements)
        return re.findall(r"^ \+ (\S+==\S+)", plan, re.MULTILINE)

    pins = resolve(installed)
    if any(pin.startswith("torch==") for pin in pins):
        pins = resolve([name for name in installed if not name.startswith(_BESIDE_TORCH)])
    asked = [re.split(r"[^\w.-]", requirement)[0] for requirement in requirements]
    pins.sort(key=lambda pin: (not pin.startswith("torch=="), pin.partition("==")[0] not in asked))
    cache.remember([key, uv.sources().indexes], pins)
    return pins
