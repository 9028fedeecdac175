"""Whether this machine gives a job a network of its own."""

import functools
import subprocess
import sys

from ..inrank.ddp_inrank.starting import network


@functools.cache
def private_network_obstacle() -> str | None:
    attempt = subprocess.run([sys.executable, "-I", network.__file__], capture_output=True, text=True)
    return attempt.stderr.strip().rpartition("\n")[2] if attempt.returncode else None
