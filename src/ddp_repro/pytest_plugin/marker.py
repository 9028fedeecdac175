"""What the `on_ranks` marker does."""

from collections.abc import Collection, Sequence
from typing import Any

import pytest

from ..errors import HarnessError, UsageError, suggestion
from ..inrank.ddp_inrank.calling.marked import CannotRunOnRanks
from ..launching.calls import check_runs_when_called
from ..outcomes.model import Outcome
from ..outcomes.report import report
from ..outcomes.terminal import without_control_codes
from ..scratch import scratch_folder
from . import surroundings
from .accounts import Account, errors_of, read_accounts, show_warnings, warn_of_returned_value
from .failures import RanksFailed, Refusal
from .fixtures.effects import FixtureWatch
from .runner import Runner, pass_on_skip

_EXPECTABLE = ("passed", "failed", "hung", "timed_out")


def check_kind(item: pytest.Item) -> None:
    """At set-up, before another plugin can run such a test in pytest's process."""
    __tracebackhide__ = True
    try:
        check_runs_when_called(item.name, getattr(item, "obj", None))
    except UsageError as error:
        raise Refusal(str(error)) from None
    if type(item).runtest is not pytest.Function.runtest:
        raise Refusal(f"on_ranks cannot run a {type(item).__name__}: make it a plain test")


def run_test(item: pytest.Function, runner: Runner, watch: FixtureWatch, marker: pytest.Mark) -> None:
    try:
        expect, not_carried, options = _options(*marker.args, **marker.kwargs)
        with scratch_folder() as scratch:
            folder = str(scratch)
            arguments = surroundings.arguments_of(item)
            test = surroundings.gather(item, watch, folder, arguments, not_carried, options.get("env") or ())
            outcome = runner.run(test, kwargs=arguments, **options)
            accounts = read_accounts(folder)
    except (UsageError, HarnessError) as error:
        raise Refusal(str(error)) from None
    except Exception as error:
        raise Refusal(f"on_ranks could not start the test: {type(error).__name__}: {error}") from error
    _show_output(outcome)
    show_warnings(accounts)
    errors = [rank.error for rank in outcome.ranks if rank.error]
    if unprepared := next((error for error in errors if error.type == CannotRunOnRanks.__name__), None):
        raise Refusal(unprepared.message)
    _pass_on_skip(outcome, accounts)
    if outcome.status != expect:
        runner.forget_outcomes()
        preface = "" if expect == "passed" else f"expected {expect}, but it "
        raise RanksFailed(preface + report(outcome), list(errors_of(outcome, accounts)))
    _check_teardowns_can_see(accounts)
    warn_of_returned_value(item, accounts)


def _options(
    ranks: int | None = None, *, expect: str = "passed", not_carried: Collection[str] = (), **options: Any
) -> tuple[str, Collection[str], dict[str, Any]]:
    if expect not in _EXPECTABLE:
        raise UsageError(f"cannot expect {expect!r}: {suggestion(expect, _EXPECTABLE)}")
    if isinstance(not_carried, str):
        raise UsageError(f"not_carried must be a list, not the string {not_carried!r}")
    return expect, not_carried, {"ranks": ranks, **options}


def _show_output(outcome: Outcome) -> None:
    for rank in outcome.ranks:
        for line in without_control_codes(rank.output).splitlines():
            print(f"[rank {rank.rank}] {line}")


def _pass_on_skip(outcome: Outcome, accounts: Sequence[Account]) -> None:
    """Ranks that wait for one that skipped are no fault. One that failed, or is still at work, may be."""
    __tracebackhide__ = True
    try:
        pass_on_skip(outcome)
        if outcome.status in ("passed", "hung"):
            for way, reason in sorted(account["skip"] for account in accounts if account["skip"]):
                getattr(pytest, way)(reason)
    except pytest.skip.Exception as skip:
        skip._use_item_location = True
        raise


def _check_teardowns_can_see(accounts: Sequence[Account]) -> None:
    __tracebackhide__ = True
    for fixture, text in (label for account in accounts for label in account["changed"]):
        raise Refusal(
            f"the ranks changed their copies of {text}, but the teardown that goes with {fixture} checks "
            f"the original in pytest's process: {surroundings.cure(fixture)}"
        )
