"""What this machine has, found without importing torch."""

import functools
import os
import shutil
import subprocess
import sys

from ..inrank.ddp_inrank.starting import network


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
