"""What the benchmarks share."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ddp_repro.outcomes.model import Outcome

JOBS = Path(__file__).parent / "jobs"


def timed(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def spread(seconds: Sequence[float]) -> str:
    p95 = sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
    return f"median {statistics.median(seconds):6.3f} s, p95 {p95:6.3f} s, n={len(seconds):<3}"


def expect(outcome: Outcome, status: str) -> Outcome:
    if outcome.status != status:
        raise SystemExit(f"expected {status}, but it {outcome}")
    return outcome
