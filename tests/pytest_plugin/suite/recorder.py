"""A plugin that writes each test's result and text to results.json."""

import json
from pathlib import Path

results = {}


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        result = "error" if report.failed and report.when != "call" else report.outcome
        name = report.nodeid.rpartition("::")[2]
        results[name] = "xfailed" if hasattr(report, "wasxfail") else result, report.longreprtext


def pytest_sessionfinish():
    Path("results.json").write_text(json.dumps(results))
