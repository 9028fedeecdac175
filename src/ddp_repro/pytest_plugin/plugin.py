"""The hooks that every project loads. The harness itself is imported only once a test asks for it."""

from __future__ import annotations

import math
import time
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .runner import Runner

MARKER = "on_ranks"
_RUNNER: pytest.StashKey[Runner] = pytest.StashKey()
TEST_TIMEOUT: pytest.StashKey[tuple[float, float]] = pytest.StashKey()
"""When pytest-timeout started the current test's timer, and its length."""
NO_TIMEOUT = (0.0, math.inf)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ddp-repro")
    group.addoption("--ddp-python", metavar="PATH", help="the interpreter of the ranks; this one by default")
    group.addoption("--ddp-cold", action="store_true", help="start every rank afresh, without warm servers")
    group.addoption(
        "--ddp-share-gpu", action="store_true", help="let nccl ranks share a GPU if there are too few"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(ranks, expect='passed', **job_options): run the test's body on each of that many ranks",
    )


def pytest_unconfigure(config: pytest.Config) -> None:
    if _RUNNER in config.stash:
        config.stash[_RUNNER].close()


@pytest.fixture(scope="session")
def ddp(pytestconfig: pytest.Config) -> Runner:
    """Runs a script or a function on real ranks: `ddp.run("train.py", ranks=2)`."""
    return runner_of(pytestconfig)


def runner_of(config: pytest.Config) -> Runner:
    if _RUNNER not in config.stash:
        from ..errors import require_linux

        require_linux()
        from .runner import Runner

        config.stash[_RUNNER] = Runner(config)
    return config.stash[_RUNNER]


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker(MARKER) and type(item).runtest is not pytest.Function.runtest:
        pytest.fail(f"{MARKER} cannot run a {type(item).__name__}: make it a plain test", pytrace=False)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    __tracebackhide__ = True
    marker = pyfuncitem.get_closest_marker(MARKER)
    if marker is None:
        return None
    runner_of(pyfuncitem.config).run_test(pyfuncitem, *marker.args, **marker.kwargs)
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if _RUNNER in item.config.stash:
        item.config.stash[_RUNNER].attach_outcomes(report)
    return report


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> None:
    item.config.stash[TEST_TIMEOUT] = (time.monotonic(), settings.timeout)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_cancel_timer(item: pytest.Item) -> None:
    item.config.stash[TEST_TIMEOUT] = NO_TIMEOUT
