"""a project of 2,000 plain tests, with the plugin loaded and without"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from .measuring import spread, timed

_TESTS = "import pytest\n\n@pytest.mark.parametrize('n', range(2000))\ndef test(n):\n    assert n >= 0\n"


def main(python: str) -> None:
    seconds: dict[str, list[float]] = {"with": [], "without": []}
    with tempfile.TemporaryDirectory() as project:
        Path(project, "test_plain.py").write_text(_TESTS)

        def pytest(*options: str) -> float:
            command = [sys.executable, "-m", "pytest", "-q", *options]
            return timed(lambda: subprocess.run(command, cwd=project, check=True, capture_output=True))

        for _ in range(9):
            seconds["with"].append(pytest())
            seconds["without"].append(pytest("-p", "no:ddp_repro"))
    for label, times in seconds.items():
        print(f"{label:<9}{spread(times)}")
    print(f"medians: {median(seconds['with']) / median(seconds['without']) - 1:+.1%}")
