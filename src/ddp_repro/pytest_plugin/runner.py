"""What the `ddp` fixture and the `on_ranks` marker do."""

import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pytest

from ..errors import HarnessError, TooFewGPUs, UsageError, suggestion
from ..launching.job import Job, Target, make_job
from ..launching.servers import Servers
from ..outcomes.model import Outcome
from ..outcomes.report import headline, report
from ..outcomes.terminal import without_control_codes
from ..run import run
from .plugin import NO_TIMEOUT, TEST_TIMEOUT

_EXPECTABLE = ("passed", "failed", "hung", "timed_out")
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
        options.setdefault("python", self._config.getoption("ddp_python"))
        try:
            job, finish = self._prepare_on_these_gpus(target, options)
        except TooFewGPUs as shortage:
            pytest.skip(str(shortage))
        except (UsageError, HarnessError) as error:
            raise error.with_traceback(None) from None  # pytest would print each frame's arguments
        outcome = self.run_job(job, warm, finish)
        if job.call:
            _pass_on_skip(outcome)
        return outcome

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

    def run_test(
        self, item: pytest.Function, ranks: int | None = None, *, expect: str = "passed", **options: Any
    ) -> None:
        __tracebackhide__ = True
        try:
            if expect not in _EXPECTABLE:
                raise UsageError(f"cannot expect {expect!r}: {suggestion(expect, _EXPECTABLE)}")
            fixtures = {name: item.funcargs[name] for name in item._fixtureinfo.argnames}
            outcome = self.run(item.obj, ranks=ranks, kwargs=fixtures, **options)
        except (UsageError, HarnessError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if outcome.status != expect:
            self._recent.clear()
            preface = "" if expect == "passed" else f"expected {expect}, but it "
            pytest.fail(preface + report(outcome), pytrace=False)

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


def _pass_on_skip(outcome: Outcome) -> None:
    """A skip or an xfail on a rank is the test's, unless another rank really failed."""
    __tracebackhide__ = True
    errors = [rank.error for rank in outcome.ranks if rank.error and not rank.echo]
    if errors and all(
        error.type in ("Skipped", "XFailed") and "OutcomeException" in error.bases for error in errors
    ):
        (pytest.skip if errors[0].type == "Skipped" else pytest.xfail)(
            without_control_codes(errors[0].message)
        )


def _with_coverage(job: Job) -> Job:
    """Have the ranks measured too while coverage.py measures this process, as under pytest-cov."""
    coverage = sys.modules.get("coverage")
    current = coverage and hasattr(coverage, "Coverage") and coverage.Coverage.current()
    if not (current and hasattr(current.config, "serialize")):
        return job
    return replace(job, env={"COVERAGE_PROCESS_CONFIG": current.config.serialize(), **job.env})
