"""Lets speed.py read each test's result and duration."""

import json
import os

import pytest


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    with open(os.environ["BENCHMARK_LOG"], "a") as log:
        print(json.dumps([report.nodeid, report.outcome, report.duration]), file=log)
