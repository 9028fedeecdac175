"""What this machine and an interpreter have, found without importing torch."""

import functools
import json
import os
import shutil
import subprocess
import sys

from packaging.utils import canonicalize_name

from ..errors import UsageError
from ..inrank.ddp_inrank.starting import network

_LIST_DISTRIBUTIONS = """
import importlib.metadata, json
print(json.dumps([(d.metadata["Name"], d.version) for d in importlib.metadata.distributions()]))
"""


@functools.cache
def installed_versions(python: str) -> dict[str, str]:
    listing = subprocess.run([python, "-c", _LIST_DISTRIBUTIONS], capture_output=True, text=True, cwd="/")
    if listing.returncode or not listing.stdout.strip():
        raise UsageError(f"{python} does not work as Python 3.8 or later")
    found = json.loads(listing.stdout.splitlines()[-1])
    return {canonicalize_name(name): version for name, version in reversed(found) if name}


@functools.cache
def gpu_count() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    present = sum(line.startswith("GPU ") for line in listing.splitlines())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return present
    return min(present, sum(device.strip() not in ("", "-1") for device in visible.split(",")))


@functools.cache
def private_network_obstacle() -> str | None:
    attempt = subprocess.run([sys.executable, "-I", network.__file__], capture_output=True, text=True)
    return attempt.stderr.strip().rpartition("\n")[2] if attempt.returncode else None
