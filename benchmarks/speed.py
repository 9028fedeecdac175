"""one two-rank Trainer.fit, against torch's own test classes and plain python"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from .measuring import JOBS, spread, timed

_SUITES = Path(__file__).parent / "suites"


def main(python: str) -> None:
    isolated = _after_first("peers.py", "TestIsolated", "MultiProcessTestCase")
    for test, label in {"script": "ddp.run(script)", "function": "ddp.run(function)"}.items():
        _after_first("ours.py", f"test_{test}", label, isolated)
    marked = _after_first("ours.py", "test_marked", "marked test", isolated)
    plain = _after_first("peers.py", "test_plain_python", "python train.py")
    _after_first("ours.py", "test_own_launcher", "Lightning's launcher", plain)
    pool = _after_first("peers.py", "TestPool", "MultiProcContinuousTest")
    print(f"a passing marked test takes {marked / pool:.1f}x the time of that pool, which has no isolation")
    theirs, _ = _pytest("peers.py", "TestThirdFails", failures=10)
    ours, _ = _pytest("ours.py", "test_third_fails", failures=10)
    print(f"30 tests, 10 failing, with start-up: {ours:.1f} s against {theirs:.1f} s, {theirs / ours:.1f}x")


def _after_first(suite: str, keyword: str, label: str, peer: float | None = None) -> float:
    seconds = _pytest(suite, keyword, failures=0)[1][1:]
    print(f"{label:<25}{spread(seconds)}", f"{peer / median(seconds):.0f}x" if peer else "", flush=True)
    return median(seconds)


def _pytest(suite: str, keyword: str, failures: int) -> tuple[float, list[float]]:
    """The whole run's time, and each test's."""
    with tempfile.TemporaryDirectory() as scratch:
        log, output = Path(scratch, "log"), Path(scratch, "output")
        env = {**os.environ, "BENCHMARK_LOG": str(log), "PYTHONPATH": str(JOBS), "GLOO_SOCKET_IFNAME": "lo"}
        command = [sys.executable, "-m", "pytest", "-c", os.devnull, "--rootdir", scratch, "-k", keyword]
        command += ["--confcutdir", str(_SUITES), str(_SUITES / suite)]
        with output.open("w") as file:
            total = timed(lambda: subprocess.run(command, env=env, cwd=scratch, stdout=file, stderr=file))
        phases = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
        results = [result for _, result, _ in phases]
        if not phases or results.count("failed") != failures or "skipped" in results:
            raise SystemExit(output.read_text())
    durations: dict[str, float] = defaultdict(float)
    for test, _, seconds in phases:
        durations[test] += seconds
    return total, list(durations.values())
