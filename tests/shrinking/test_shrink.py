"""The command, on jobs without torch. The manual's example and test_training.py have real ranks."""

import ast
import json
import re
import signal
import subprocess
import sys

import pytest

from ddp_repro.running.options import JobOptions
from ddp_repro.running.subject import own_program
from ddp_repro.shrinking import shrink as shrinking
from ddp_repro.shrinking.sandbox import Sandbox
from tests.conftest import needs_namespaces

pytestmark = needs_namespaces

PROJECT = {
    "train.py": '''\
        """Trains."""
        import argparse, json
        from tools.scores import summarize
        import tools.log as log

        def main():
            parser = argparse.ArgumentParser()
            parser.add_argument("--limit", type=int, default=100)
            args = parser.parse_args()
            config = json.load(open("config.json"))
            log.say("starting")
            if config["resume"]:
                raise NotImplementedError
            scores = [score for score in range(config["count"]) if score > args.limit]
            log.say(summarize(scores))

        if __name__ == "__main__":
            main()
        ''',
    "config.json": '{"resume": false, "count": 50}',
    "tools/__init__.py": "",
    "tools/log.py": "def say(text):\n    print(text)",
    "tools/scores.py": """\
        import statistics
        from .log import say

        def summarize(scores):
            say(len(scores))
            return statistics.median(scores)  # private remark
        """,
}
ERROR = "StatisticsError: no median for empty data"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "target", [["train.py"], pytest.param(["-m", "train"], marks=pytest.mark.slow)], ids=["script", "module"]
)
def test_a_project_becomes_one_short_script_with_its_error(project, shrink, sandbox, target):
    folder = project(PROJECT)
    before = contents(folder)
    shrunk = shrink(*target, "--", "--limit", 70)
    assert shrunk.answer["script"] == str(shrunk.out), shrunk.errors
    assert shrunk.answer["lines"] == len(shrunk.text.splitlines()) <= 10
    assert (shrunk.answer["confirmed"], shrunk.answer["needs"]) == (True, [])
    assert "statistics.median(" in shrunk.text
    assert "private remark" not in shrunk.text
    assert shrunk.text.startswith(f'# /// script\n# requires-python = "==3.{sys.version_info.minor}.*"')
    assert ERROR in shrunk.run().stderr
    assert contents(folder) == before
    assert sandbox.leftovers() == []


@pytest.mark.slow
def test_no_program_is_asked_about_twice(project, monkeypatch):
    monkeypatch.chdir(project(PROJECT))
    asked, real, lines = [], Sandbox.run, []

    def run(self, program, texts, *more, **options):
        done = real(self, program, texts, *more, **options)
        is_cutting = any(line.startswith("The fault") for line in lines) and "Confirming" not in lines[-1]
        if is_cutting and done.outcome.status != "timed_out":
            asked.append(program.key)
        return done

    monkeypatch.setattr(Sandbox, "run", run)
    request = shrinking.Request(name="repro.py", budget=600)
    result = shrinking.shrink(own_program("train.py", JobOptions()), request, lines.append)
    assert 10 < len(asked) == len(set(asked)) < result.runs


def test_a_cut_that_fails_the_cold_start_is_taken_back(project, monkeypatch):
    body = "import gc, statistics\nprint('starting')\ngc.disable()\nstatistics.median([])"
    monkeypatch.chdir(project({"job.py": body}))
    real, lines = Sandbox.run, []

    def run(self, program, texts, timeout, cold=False):
        """Stands in for a fault that needs one statement only after a cold start."""
        if cold and "gc.disable" not in texts[program.entry]:
            texts = {program.entry: ""}
        return real(self, program, texts, timeout, cold)

    monkeypatch.setattr(Sandbox, "run", run)
    request = shrinking.Request(name="repro.py", budget=600)
    result = shrinking.shrink(own_program("job.py", JobOptions()), request, lines.append)
    assert any("Going back" in line for line in lines)
    assert "gc.disable()" in result.text
    assert result.outcome.cause.type.endswith("StatisticsError")


@pytest.mark.slow
def test_a_command_made_with_click_loses_its_arguments(project, shrink):
    body = """\
        import statistics
        import click

        @click.command()
        @click.option("--count", default=3)
        def main(count):
            statistics.median(range(count))

        main()
        """
    project({"job.py": body})
    shrunk = shrink("job.py", "--", "--count", 0)
    assert shrunk.answer["command"] == "python repro.py"
    assert "click" not in shrunk.text
    assert ERROR in shrunk.run().stderr


@pytest.mark.slow
def test_a_section_of_a_configuration_file_becomes_a_literal(project, shrink):
    body = """\
        import json, statistics

        def train(options):
            statistics.median([each for each in options.values() if each < 0])

        config = json.load(open("config.json"))
        train(config["train"])
        """
    section = {f"a_long_name_of_an_option_{number}": number for number in range(5)}
    project({"job.py": body, "config.json": json.dumps({"train": section})})
    shrunk = shrink("job.py")
    assert "config.json" not in shrunk.text
    assert ERROR in shrunk.run().stderr


@pytest.mark.slow
def test_one_command_of_several_is_called_directly(project, shrink):
    body = """\
        import statistics
        import click

        @click.group()
        def app():
            print("starting")

        @app.command()
        def export():
            print("exporting")

        @app.command()
        @click.option("--count", default=3)
        def train(count):
            statistics.median(range(count))

        app(prog_name="job")
        """
    project({"job.py": body})
    shrunk = shrink("job.py", "--", "train", "--count", 0)
    assert not any(word in shrunk.text for word in ("click", "export", "sys.argv")), shrunk.text
    assert ERROR in shrunk.run().stderr


def test_the_same_error_from_another_line_is_another_fault(project, shrink):
    body = """\
        import statistics
        first = []
        first.append(1)
        statistics.median(first)
        second = [1]
        second.pop()
        statistics.median(second)
        """
    project({"job.py": body})
    text = shrink("job.py").text
    assert "first" not in text
    assert text.count("median") == 1


@pytest.mark.parametrize(
    "check",
    [
        "if total != 10:\n        raise ValueError(f'the total is {total}')",
        pytest.param(
            "if total == 10:\n        return\n    raise ValueError(f'the total is {total}')",
            marks=pytest.mark.slow,
        ),
        pytest.param("assert total == 10, f'the total is {total}'", marks=pytest.mark.slow),
    ],
    ids=["if", "early-return", "assert"],
)
def test_a_check_of_the_jobs_own_keeps_its_condition_and_its_numbers(project, shrink, check):
    body = f"def check(total):\n    print(total)\n    {check}\nparts = [3, 4]\ncheck(sum(parts))\n"
    project({"job.py": body})
    shrunk = shrink("job.py")
    assert "= 10" in shrunk.text
    assert "sum([3, 4])" in shrunk.text
    assert "print" not in shrunk.text
    assert shrunk.run().stderr.endswith("the total is 7\n")


@pytest.mark.slow
def test_a_check_that_is_mended_in_the_script_passes(project, shrink):
    body = """\
        seen = []
        unrelated = sorted("abc")
        for sample in range(1, 5):
            seen.append(sample)
        missing = len({0, 1, 2, 3, 4} - set(seen))
        assert not missing, "a sample was left out"
        """
    project({"job.py": body})
    shrunk = shrink("job.py")
    assert "sorted" not in shrunk.text
    assert "a sample was left out" in shrunk.run().stderr
    shrunk.out.write_text(shrunk.text.replace("range(1, 5)", "range(5)"))
    assert shrunk.run().returncode == 0


@pytest.mark.slow
def test_the_script_does_not_rely_on_what_only_the_harness_sets(project, shrink):
    project({"job.py": "import os\nos.environ['MASTER_PORT'] = '1'\nos.environ['MASTER_PORT'] + 1"})
    shrunk = shrink("job.py")
    assert shrunk.answer["command"] == "python repro.py"
    assert "TypeError" in shrunk.run().stderr


def test_data_that_the_fault_needs_is_named_and_not_copied(project, shrink):
    project(
        {
            "job.py": "import json\nrows = open('rows.txt').read()\njson.loads(rows)",
            "rows.txt": '["Jane Roe",]',
        }
    )
    shrunk = shrink("job.py")
    assert shrunk.answer["needs"] == ["rows.txt"]
    assert "Jane" not in shrunk.text


def test_secrets_and_home_folders_stay_out(project, shrink, script, tmp_path):
    data = script("[1,]", "home/jane/data.json")
    body = f"""\
        import json, os, sys
        api_key = "sk-4f9a1c77e2b8"
        text = open("{data}").read()
        if api_key.endswith("e2b8") and os.environ["HF_TOKEN"].endswith("Zq81") and len(sys.argv[2]) == 9:
            json.loads(text)
        """
    project({"job.py": body})
    words = ["job.py", "--issue", tmp_path / "report.md", "--", "--password", "hunter2!x"]
    shrunk = shrink(*words, HOME=str(data.parent), HF_TOKEN="hf_8Kd02mZq81")
    everything = shrunk.text + (tmp_path / "report.md").read_text() + str(shrunk.answer["needs"])
    assert [word for word in ("sk-4f9a", "hf_8Kd", "hunter2", "jane") if word in everything] == []
    assert 'expanduser("~/data.json")' in shrunk.text
    assert shrunk.answer["needs"] == ["~/data.json"]


@pytest.mark.slow
def test_a_secret_that_the_fault_needs_is_left_out_and_said_to_be(project, shrink):
    project({"job.py": "import json\napi_key = '[4f9a1c77e2b8'\njson.loads(api_key)"})
    shrunk = shrink("job.py")
    assert "4f9a" not in shrunk.text
    assert "a secret" in shrunk.answer["needs"][0]


def test_the_report_has_all_that_a_maintainer_asks_for(project, shrink, tmp_path):
    project({"job.py": "import fractions\nfractions.Fraction('```')"})
    shrunk = shrink("job.py", "--issue", tmp_path / "report.md")
    report = (tmp_path / "report.md").read_text()
    assert f"````python\n{shrunk.text}````\n" in report
    assert "```sh\npython repro.py\n```" in report
    assert "ValueError: Invalid literal for Fraction" in report
    assert f"Python {sys.version.split()[0]}" in report
    assert re.search(r'File "repro.py", line \d+, in <module>\n +fractions.Fraction', report)
    assert 'File "/' not in report


# The sandbox forgets all that a job writes, so this one tells its runs apart by the name of their notes.
EVERY_OTHER_RUN = """\
    import os, statistics
    print("starting")
    statistics.median([1] if os.environ["DDP_REPRO_TRACE"][-1] in "02468" else [])
    """


@pytest.mark.slow
def test_a_flaky_fault_needs_repeat(project, shrink):
    project({"job.py": EVERY_OTHER_RUN})
    refused = shrink("job.py")
    assert (refused.code, refused.text) == (1, None)
    assert "the job is flaky" in refused.errors
    assert "--repeat N" in refused.errors
    shrunk = shrink("job.py", "--repeat", 2)
    assert shrunk.answer["confirmed"]
    assert "starting" not in shrunk.text


@pytest.mark.parametrize(
    ("body", "words", "code", "complaint"),
    [
        ("pass", [], 1, "passed with no finding, so there is nothing to shrink"),
        ("while True: pass", ["--timeout", 0.5], 1, "only ran out of time"),
        # To connect a datagram socket sends nothing.
        (
            "from socket import *\nsocket(type=SOCK_DGRAM).connect(('192.0.2.1', 9))",
            [],
            1,
            "want of a network",
        ),
        ("def (", [], 2, "job.py, line 1"),
        ("1 / 0", ["--issue", "job.py"], 2, "job.py exists"),
        ("1 / 0", ["--issue", "nowhere/report.md"], 2, "not a folder that you can write to"),
    ],
    ids=["passes", "slow", "network", "syntax", "exists", "no-folder"],
)
def test_what_cannot_be_shrunk_is_refused_with_the_reason(project, shrink, body, words, code, complaint):
    folder = project({"job.py": body})
    shrunk = shrink("job.py", *words)
    assert (shrunk.code, shrunk.text, (folder / "job.py").read_text()) == (code, None, body)
    assert complaint in shrunk.errors


def test_a_file_that_appears_meanwhile_is_not_overwritten(project, shrink, tmp_path):
    def take_the_name(process):
        process.stderr.readline()
        (tmp_path / "result/repro.py").write_text("mine")

    project({"job.py": "1 / 0"})
    shrunk = shrink("job.py", meanwhile=take_the_name)
    assert (shrunk.text, shrunk.answer["script"]) == ("mine", str(tmp_path / "result/repro_2.py"))


def test_ctrl_c_leaves_the_best_script_so_far(project, shrink, sandbox):
    def interrupt(process):
        while "joined the modules" not in process.stderr.readline():
            assert process.poll() is None
        process.send_signal(signal.SIGINT)

    project(PROJECT)
    shrunk = shrink("train.py", meanwhile=interrupt)
    assert (shrunk.code, shrunk.answer["confirmed"], sandbox.leftovers()) == (130, False, [])
    done = subprocess.run([sys.executable, shrunk.out], cwd=sandbox.cwd, capture_output=True, text=True)
    assert ERROR in done.stderr
    assert "import tools" not in shrunk.text


def test_a_spent_budget_still_gives_one_confirmed_script(project, shrink):
    project(PROJECT)
    shrunk = shrink("train.py", "--budget", 0.01)
    assert (shrunk.answer["ending"], shrunk.answer["confirmed"]) == ("out_of_time", True)
    assert shrunk.answer["needs"] == ["config.json"]
    assert "summarize" in {getattr(node, "name", None) for node in ast.parse(shrunk.text).body}
