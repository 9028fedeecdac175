"""`pytest repros -n 2`, warm and cold"""

import subprocess
import sys
from pathlib import Path

from .measuring import timed


def main(python: str) -> None:
    def pytest(*options: str) -> float:
        command = [sys.executable, "-m", "pytest", "repros", "-n", "2", "--ddp-python", python, *options]
        root = Path(__file__).parents[1]
        return timed(lambda: subprocess.run(command, cwd=root, check=True, stdout=subprocess.DEVNULL))

    warm, cold = pytest(), pytest("--ddp-cold")
    print(f"warm {warm:.0f} s, cold {cold:.0f} s: {warm / cold:.0%} of the cold time")
