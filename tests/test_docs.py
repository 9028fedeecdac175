"""The manual's examples. A Python block starts with its file's name; in a session, … stands for any text."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ddp_repro.cli import commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def with_blocks(*languages, slow=()):
    pages = [page for page in PAGES if any(blocks(page, language) for language in languages)]
    cases = [pytest.param(page, marks=pytest.mark.slow) if page.name in slow else page for page in pages]
    return pytest.mark.parametrize("page", cases, ids=lambda page: page.name)


@with_blocks("python", "console", slow=["bisecting.md", "first-run.md", "testing.md"])
def test_examples_do_what_the_page_says(page, script, sandbox):
    files = [script(code, code.partition("\n")[0].removeprefix("# ")) for code in blocks(page, "python")]
    env = {**sandbox.env, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for session in "".join(blocks(page, "console")).split("$ ")[1:]:
        command, *expected = session.splitlines()
        done = subprocess.run(command, shell=True, cwd=sandbox.cwd, env=env, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        printed = iter(done.stdout.splitlines())
        for line in expected:
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert any(re.fullmatch(pattern, each) for each in printed), f"{line}\n{done.stdout}{done.stderr}"
    if any(file.name.startswith("test_") for file in files):
        shutil.copy(ROOT / "conftest.py", sandbox.cwd)
        summary = sandbox.start("pytest", "-q").communicate()[0]
        assert re.search(r"\n\d+ passed in", summary), summary


@with_blocks("sh")
def test_other_command_lines_are_well_formed(page):
    for line in re.findall(r"\bddp-repro (.*)", "".join(blocks(page, "sh"))):
        name, *words = shlex.split(line)
        commands.commands[name].make_parser(commands.make_context("ddp-repro", [name])).parse_args(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in re.sub(
            "[?']", "", target.read_text().lower()
        )
