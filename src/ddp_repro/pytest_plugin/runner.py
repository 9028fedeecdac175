"""What the `ddp` fixture does."""

import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pytest

from ..errors import HarnessError, TooFewGPUs, UsageError
from ..launching.job import Job, Target, make_job
from ..launching.servers import Servers
from ..outcomes.model import Error, Outcome
from ..outcomes.report import headline, report
from ..outcomes.terminal import without_control_codes
from ..run import run
from .plugin import NO_TIMEOUT, TEST_TIMEOUT

_LONGEST_LEAD = 5.0  # over pytest-timeout, to take stacks and end the ranks
_REPORTS_SHOWN = 3

_Finish = Callable[[Outcome], Outcome]


def _unchanged(outcome: Outcome) -> Outcome:
    return outcome


class Runner:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._servers = Servers()
        self._recent: deque[Outcome] = deque(maxlen=_REPORTS_SHOWN)

    def run(self, target: Target, *, warm: bool | None = None, **options: Any) -> Outcome:
        """Run a script's path, `"-m module"` or a module-level function, and wait for its outcome."""
        __tracebackhide__ = True
        outcome = self.outcome_of(target, warm=warm, **options)
        if callable(target):
            pass_on_skip(outcome)
        return outcome

    def outcome_of(self, target: Target, *, warm: bool | None = None, **options: Any) -> Outcome:
        __tracebackhide__ = True
        options.setdefault("python", self._config.getoption("ddp_python"))
        try:
            job, finish = self._prepare_on_these_gpus(target, options)
        except TooFewGPUs as shortage:
            pytest.skip(str(shortage))
        except (UsageError, HarnessError) as error:
            raise error.with_traceback(None) from None  # pytest would print each frame's arguments
        return self.run_job(job, warm, finish)

    def _prepare_on_these_gpus(self, target: Target, options: dict[str, Any]) -> tuple[Job, _Finish]:
        if self._config.getoption("ddp_share_gpu"):
            with suppress(TooFewGPUs):
                return _prepare(target, dict(options))
            options = {**options, "share_gpu": True}
        return _prepare(target, options)

    def run_job(self, job: Job, warm: bool | None = None, finish: _Finish = _unchanged) -> Outcome:
        __tracebackhide__ = True
        if warm is None:
            warm = not self._config.getoption("ddp_cold")
        began, length = self._config.stash.get(TEST_TIMEOUT, NO_TIMEOUT)
        end_by = began + length - min(_LONGEST_LEAD, max(length / 4, min(1.5, length / 2)))
        try:
            outcome = finish(run(_with_coverage(job), self._servers if warm else None, end_by))
        except HarnessError as error:
            raise error.with_traceback(None) from None
        self._recent.append(outcome)
        return outcome

    def forget_outcomes(self) -> None:
        self._recent.clear()

    def attach_outcomes(self, test: pytest.TestReport) -> None:
        """An assertion's message is cut short, so a failed test gets the full reports as sections."""
        if test.failed:
            test.sections += [
                (f"ddp.run: {headline(outcome)[:40]}", report(outcome)) for outcome in self._recent
            ]
        if test.failed or test.when == "teardown":
            self._recent.clear()

    def close(self) -> None:
        self._servers.close()


def _prepare(target: Target, options: dict[str, Any]) -> tuple[Job, _Finish]:
    if not options.get("pins"):
        options.pop("pins", None)
        return make_job(target, **options), _unchanged
    from ..subject import own_program, with_provision

    subject = own_program(target, options)
    provision = subject.provide_for_one_run()
    return subject.job(provision), lambda outcome: with_provision(outcome, provision, subject.pins)


def pass_on_skip(outcome: Outcome) -> None:
    """A skip or an xfail on a rank is the test's, unless another rank really failed."""
    __tracebackhide__ = True
    errors = [rank.error for rank in outcome.ranks if rank.error and not rank.echo]
    if errors and all(_is_skip(error) or _is_pytests(error, "XFailed") for error in errors):
        (pytest.skip if _is_skip(errors[0]) else pytest.xfail)(without_control_codes(errors[0].message))


def _is_skip(error: Error) -> bool:
    return _is_pytests(error, "Skipped") or "SkipTest" in (error.type, *error.bases)


def _is_pytests(error: Error, name: str) -> bool:
    return error.type == name and "OutcomeException" in error.bases


def _with_coverage(job: Job) -> Job:
    """Have the ranks measured too while coverage.py measures this process, as under pytest-cov."""
    coverage = sys.modules.get("coverage")
    current = coverage and hasattr(coverage, "Coverage") and coverage.Coverage.current()
    if not (current and hasattr(current.config, "serialize")):
        return job
    return replace(job, env={"COVERAGE_PROCESS_CONFIG": current.config.serialize(), **job.env})
