"""Gives a failed `assert` in a rank the comparison detail that pytest would show."""

from __future__ import annotations

import os


def explain_comparisons() -> None:
    from _pytest.assertion import util

    util._reprcompare = _explain


def _explain(operator: str, left: object, right: object) -> str | None:
    from _pytest.assertion import pytest_assertrepr_compare
    from _pytest.config import get_config

    # Built only now: a passing test should not pay for it.
    config = get_config()
    config.pluginmanager.load_setuptools_entrypoints = lambda group, name=None: 0  # type: ignore[method-assign]
    config.parse(["-c", os.devnull, "--noconftest", "--capture=no"], addopts=False)
    lines = pytest_assertrepr_compare(config, operator, left, right)
    return "\n~".join(line.replace("\n", "\\n").replace("%", "%%") for line in lines) if lines else None
