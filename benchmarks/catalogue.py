"""`pytest repros -n 2`, warm and cold"""

import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from .measuring import timed

_PATIENCE = 5  # times the warm run: a whole cold run takes a quarter of an hour


def main(python: str) -> None:
    command = [sys.executable, "-m", "pytest", "repros", "-q", "-n", "2", "--ddp-python", python]
    root = Path(__file__).parents[1]
    warm = timed(lambda: subprocess.run(command, cwd=root, check=True, stdout=subprocess.DEVNULL))
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen([*command, "--ddp-cold"], cwd=root, stdout=output) as cold:
            with suppress(subprocess.TimeoutExpired):
                cold.wait(_PATIENCE * warm)
            cold.send_signal(signal.SIGINT)
        output.seek(0)
        summary = output.read().splitlines()[-1]
    print(f"warm: {warm:.0f} s; cold, given up to {_PATIENCE} times that: {summary}")
