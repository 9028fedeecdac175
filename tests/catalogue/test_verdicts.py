"""Every row of the verdict table, through pytest and real processes, on a toy library with a toy bug."""

import json

import pytest

SCRIPT = """\
# /// script
# [tool.ddp-repro]
# title = "divide() divides by zero"
# workaround = "Do not call it."
# needs = { toylib = ">=0.5" }
#
# [[tool.ddp-repro.case]]
# launch = { launcher = "env", nodes = [2], timeout = 5 }
# affects = { toylib = ">=2,<3" }
# symptom = { type = "ArithmeticError", message = "by zero", through = ["main", "divide"] }
# ///
import os, sys, threading, time
import toylib

def main():
    assert "--workaround" in sys.argv or toylib.divide() == 1

main()
"""
MATRIX = """\
default: two
environments:
  two: {python: "3.11", as-of: 2024-01-01, packages: {toylib: "2.0"}}
"""
BROKEN, RIGHT = "1 / 0", "1"
HANG = (
    'type = "ArithmeticError", message = "by zero", through = ["main", "divide"]',
    'waits = { 0 = ["divide"], 1 = ["divide"] }',
)


@pytest.fixture
def check(pytester, monkeypatch):
    def run(version, divide, *edits, options=(), test="check", imported=None):
        source = SCRIPT
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        library = (
            f"import threading, time\n__version__ = '{imported or version}'\ndef divide(): return {divide}"
        )
        pytester.makepyfile(
            **{
                "scripts/toy": source,
                "site/toylib": library,
                "test_toy": f"def test(repro, case): repro.{test}(case)",
                "conftest": "pytest_plugins = ['ddp_repro.pytest_plugin.repros']",
            }
        )
        pytester.makefile(".yaml", matrix=MATRIX)
        metadata = pytester.mkdir(f"site/toylib-{version}.dist-info") / "METADATA"
        metadata.write_text(f"Name: toylib\nVersion: {version}\n")
        monkeypatch.setenv("PYTHONPATH", str(pytester.path / "site"))
        result = pytester.runpytest_subprocess("--ddp-json", "verdicts.json", *options)
        saved = pytester.path / "verdicts.json"
        rows = json.loads(saved.read_text())["verdicts"] if saved.exists() else []
        return result, rows[0] if rows else None

    return run


def test_what_fake_gpus_cannot_run_has_a_row_as_skipped(check):
    on_fakes = ("# needs", "# gpus = 2\n# fake-gpus = true\n# needs")
    needs_a_tool = "__import__('subprocess').run(['./nvidia-smi'])"
    _, row = check("2.0", needs_a_tool, on_fakes, options=["--ddp-cold"])
    assert row["verdict"] == "skipped"


@pytest.mark.parametrize(
    ("version", "divide", "verdict", "result"),
    [
        ("2.0", BROKEN, "reproduced", "passed"),
        ("3.0", RIGHT, "fixed", "passed"),
        ("1.0", RIGHT, "not affected", "passed"),
        ("2.0", RIGHT, "fixed upstream", "failed"),
        ("3.0", BROKEN, "regression", "failed"),
        ("2.0", "2", "unexpected", "failed"),
        ("3.0", "2", "unexpected", "failed"),
        ("0.1", BROKEN, "skipped", "skipped"),
    ],
)
def test_the_table(check, version, divide, verdict, result):
    run, row = check(version, divide)
    run.assert_outcomes(**{result: 1})
    assert row["verdict"] == verdict
    advice = {
        "fixed upstream": "*narrow `affects` at *toy.py:9",
        "unexpected": "*ranks 0, 1 failed*",
        "skipped": "*needs toylib>=0.5: run `tox -e two`",
    }
    run.stdout.fnmatch_lines([advice.get(verdict, f"toy*reported*toylib {version}*{verdict}")])


@pytest.mark.parametrize(
    "edit",
    [
        ("toylib.divide()", "toylib.divid()"),
        ("import os, sys,", "import os,"),
        ("import toylib", "import toylib, not_installed"),
        ("def main():", "def main()"),
        ("toylib.divide()", "1 / 0"),
        ("\nmain()", "\nos._exit(1)"),
        ("\nmain()", "\nthreading.Event().wait()"),
        ("\nmain()", "\nprint('ZeroDivisionError: division by zero'); sys.exit(1)"),
        ("\nmain()", "\nmain() if os.environ['RANK'] == '0' else time.sleep(0.3) or {}['other']"),
    ],
    ids=lambda edit: edit[1].strip(),
)
def test_a_script_broken_in_another_way_is_not_its_bug(check, edit):
    assert check("2.0", BROKEN, edit)[1]["verdict"] == "unexpected"


@pytest.mark.parametrize(
    ("divide", "verdict"), [("threading.Event().wait()", "reproduced"), ("time.sleep(600)", "unexpected")]
)
def test_a_hang_is_reproduced_but_a_mere_timeout_is_not(check, divide, verdict):
    assert check("2.0", divide, HANG)[1]["verdict"] == verdict


def test_a_hang_elsewhere_is_not_the_bug(check):
    row = check("2.0", RIGHT, HANG, ("\nmain()", "\nthreading.Event().wait()"))[1]
    assert (row["status"], row["verdict"]) == ("hung", "unexpected")


def test_a_script_that_never_imports_the_package_proves_nothing(check):
    row = check("3.0", RIGHT, ("import toylib", "sys.exit()"))[1]
    assert (row["verdict"], row["reason"]) == ("unexpected", "the job never imported toylib")


def test_the_versions_are_those_that_ranks_imported(check):
    assert check("2.0", RIGHT, imported="3.0")[1]["verdict"] == "fixed"


def test_an_environment_fails_if_ranks_import_other_versions(check):
    row = check("2.0", BROKEN, imported="2.5", options=["--ddp-env", "two"])[1]
    assert (row["verdict"], row["reason"]) == ("unexpected", "rank 0 imported toylib 2.5 instead of 2.0")


def test_an_environment_with_other_versions_installed_is_refused(check):
    run, _ = check("2.5", BROKEN, options=["--ddp-env", "two"])
    assert run.ret == 2
    assert "it has toylib 2.5 instead of 2.0" in str(run.stderr) + str(run.stdout)


def test_optimised_python_cannot_strip_a_check(check, monkeypatch):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    assert check("3.0", "2")[1]["verdict"] == "unexpected"


@pytest.mark.parametrize(
    ("flag", "verdict"), [("--workaround", "workaround holds"), ("--other", "unexpected")]
)
def test_a_workaround_has_to_pass(check, flag, verdict):
    row = check("2.0", BROKEN, ('"--workaround" in', f'"{flag}" in'), test="check_workaround")[1]
    assert row["verdict"] == verdict


@pytest.mark.slow
def test_the_table_and_its_json_come_through_xdist(check):
    run, row = check("2.0", BROKEN, options=["-n", "2"])
    run.stdout.fnmatch_lines(["*ddp-repro verdicts*", "toy*toylib 2.0*reproduced"])
    assert (row["bug"], row["versions"]) == ("toy", {"toylib": "2.0"})


def test_a_verdict_that_differs_between_warm_and_cold_fails(check):
    edits = [("import toylib", "import torch, toylib"), ('launcher = "env", nodes = [2], timeout = 5', "")]
    warm_only = "1 / ('DDP_REPRO_WARM_TARGET' not in __import__('os').environ)"
    row = check("2.0", warm_only, *edits, options=["--ddp-compare"])[1]
    assert row["verdict"] == "unexpected"
    assert row["reason"].startswith("a warm start gives 'reproduced', and a cold one 'fixed upstream")


@pytest.mark.parametrize("edit", [("title", "titel"), ("nodes = [2]", "nodes = [0]")])
def test_a_malformed_record_stops_pytest_with_code_2(check, edit):
    run, _ = check("2.0", BROKEN, edit)
    assert run.ret == 2
    assert "Traceback" not in str(run.stdout)


def test_too_few_gpus_is_a_skip_and_never_a_run_on_the_cpu(check, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run, row = check("2.0", BROKEN, ("# needs", "# gpus = 2\n# needs"), options=["--ddp-gpu"])
    run.assert_outcomes(skipped=1, deselected=1)
    assert (row["gpu"], row["status"]) == (True, None)
    assert row["reason"].startswith("needs GPUs: 2 wanted, 0 found")
