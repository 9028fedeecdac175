"""The ways in which a marked test fails, and which of them an xfail mark covers."""

from collections.abc import Sequence

import pytest
from _pytest.outcomes import Failed
from _pytest.skipping import xfailed_key


class Refusal(Failed):
    """The ranks cannot stand in for the test, so it has no result that could be expected."""

    __module__ = "builtins"  # as pytest's own, for a short name in the summary

    def __init__(self, message: str) -> None:
        super().__init__(message, pytrace=False)


class RanksFailed(Failed):
    __module__ = "builtins"

    def __init__(self, report: str, errors: Sequence[BaseException]) -> None:
        super().__init__(report, pytrace=False)
        self.errors = errors


def settle_xfail(item: pytest.Item, failure: BaseException, report: pytest.TestReport) -> None:
    xfail = item.stash.get(xfailed_key, None)
    if xfail is None or item.config.option.runxfail or not isinstance(failure, Refusal | RanksFailed):
        return
    if isinstance(failure, RanksFailed) and all(
        _is_expected(e, xfail.raises) for e in failure.errors or [failure]
    ):
        report.outcome, report.wasxfail = "skipped", xfail.reason
    else:
        report.outcome = "failed"
        vars(report).pop("wasxfail", None)


def _is_expected(error: BaseException, raises: object) -> bool:
    if isinstance(raises, type | tuple):
        return isinstance(error, raises)
    return raises is None or bool(raises.matches(error))  # type: ignore[attr-defined]
