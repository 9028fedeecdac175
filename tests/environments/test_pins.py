"""--with and pins=, on toy releases that uv really installs."""

import shutil
import socket
import subprocess
import sys
from datetime import date

import pytest

from ddp_repro.environments import cache
from ddp_repro.environments.interpreter import Interpreter
from ddp_repro.environments.provision import _python_for
from ddp_repro.environments.releases import PYTHONS, Build, Release

WITH_TOYLIB = ["run", "job.py", "--with", "toylib==1"]


def installed(index):
    return sorted(path.name for path in index.cache.rglob("*.dist-info"))


def test_a_pin_brings_what_it_needs_and_leaves_the_users_environment_alone(index, script, tmp_path_factory):
    index.publish("helper", 1)
    index.publish("toylib", 1, "import helper\ndef work(): pass", ["Requires-Dist: helper"])
    venv = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "mine.py").touch()
    script("import mine, toylib")
    before = sorted(venv.rglob("*"))
    outcome = index.answer(" ".join(WITH_TOYLIB), "--python", venv / "bin/python")
    assert outcome["versions"] == {"toylib": "1"}
    assert outcome["changes"] == [{"name": "helper", "was": None, "now": "1"}]
    assert sorted(venv.rglob("*")) == before


def test_a_pin_that_the_job_never_imports_proves_nothing(index, script):
    index.releases("pass")
    script("pass")
    assert index.answer(" ".join(WITH_TOYLIB), code=1)["cause"]["message"] == "the job never imported toylib"


def test_the_fixture_takes_pins(index, script, sandbox):
    index.releases("return 'one'", "return 'two'")
    script(
        """
        def work():
            import toylib
            return toylib.work()

        def test(ddp):
            assert ddp.run(work, ranks=1, backend=None, pins=["toylib==1"]).values == ["one"]
        """,
        name="test_pins.py",
    )
    assert "1 passed" in sandbox.start("pytest", "test_pins.py").communicate()[0]


@pytest.mark.parametrize("name", ["lightning", "pytorch-lightning"])
def test_a_malicious_release_is_refused_by_every_path(index, script, sandbox, name):
    for version in ("2.6.1", "2.6.2", "2.6.3", "2.6.4"):
        index.publish(name, version)
    for version, wanted in enumerate(["==2.6.2", ">2.6.1,<2.6.4", "<2.6.4"], 1):
        index.publish("toylib", version, "def work(): pass", [f"Requires-Dist: {name}{wanted}"])
    # With a plain import, warm servers would spend most of the test on importing torch.
    script(f"__import__('{name.replace('-', '_')}')", name="imports.py")
    for words in (
        f"run job.py --with {name}==2.6.2",
        f"run job.py --with {name.upper()}===2.6.3.0",
        f"bisect job.py --package {name} --from 2.6.1 --to 2.6.3",
        f"scan job.py --package {name} --from 2.6.2",
        f"upgrade --to {name}==2.6.2",
        "run job.py --with toylib==1",
    ):
        result = sandbox.cli(*words.split())
        assert (result.returncode, "malicious" in result.stderr) == (2, True), words
    assert sandbox.cli("run", "job.py", "--with", "toylib==2").returncode == 2
    assert index.answer("run job.py --with toylib==3")["changes"][0]["now"] == "2.6.1"
    assert index.answer(f"run imports.py --with {name}<2.6.4")["versions"][name] == "2.6.1"
    scanned = index.answer(f"scan imports.py --package {name}")["releases"]
    assert [release["version"] for release in scanned] == ["2.6.1", "2.6.4"]
    assert installed(index)
    assert not [found for found in installed(index) if "2.6.2" in found or "2.6.3" in found]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("run job.py --with toylib==1.5", "no release 1.5; the nearest: 1, 2"),
        ("run job.py --with toylob==1", "no package named 'toylob'"),
        ("run job.py --with toylib==3", "needs Python 3.19, which is not installed"),
        ("bisect job.py --package toylib --from 1 --to 1", "the same release"),
        ("bisect job.py --package toylib --from 1 --to 2 --symptom (", "not a regular expression"),
        ("scan job.py --package toylib --link nowhere", "--link nowhere"),
    ],
)
def test_a_wrong_call_gets_one_line(index, sandbox, words, complaint):
    index.releases("pass", "pass")
    index.publish("toylib", 3, attributes='data-requires-python="&gt;=3.19"')
    result = sandbox.cli(*words.split(), UV_PYTHON_DOWNLOADS="never")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert complaint in result.stderr


def test_an_unreachable_index_is_named(index, sandbox):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/simple"
        result = sandbox.cli(*WITH_TOYLIB, UV_DEFAULT_INDEX=url, NO_PROXY="127.0.0.1")
    assert result.returncode == 1
    assert f"the index at {url}/toylib/ cannot be reached" in result.stderr


def test_pips_index_settings_are_honoured(index, sandbox):
    index.releases("pass")
    sandbox.env["PIP_INDEX_URL"] = sandbox.env.pop("UV_DEFAULT_INDEX")
    assert index.answer(" ".join(WITH_TOYLIB))["versions"] == {"toylib": "1"}


def test_parallel_commands_share_an_entry_that_then_works_offline_until_it_is_pruned(index, sandbox):
    index.releases("pass")
    commands = [sandbox.start("ddp_repro", *WITH_TOYLIB) for _ in range(3)]
    assert [command.communicate() and command.returncode for command in commands] == [0, 0, 0]
    assert installed(index) == ["toylib-1.dist-info"]
    shutil.rmtree(index.folder)
    assert sandbox.cli(*WITH_TOYLIB, UV_OFFLINE="1").returncode == 0
    assert "toylib-1" in sandbox.cli("cache", "list").stdout
    assert sandbox.cli("cache", "prune").stdout.startswith("removed 1")
    assert installed(index) == []


def test_an_install_that_was_killed_is_made_afresh_and_one_in_use_is_not_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("DDP_REPRO_CACHE", str(tmp_path))
    killed = "cache.entry('toy', 1, lambda folder: ((folder / 'half').touch(), os.kill(os.getpid(), 9)))"
    subprocess.run([sys.executable, "-c", f"import os; from ddp_repro.environments import cache; {killed}"])
    assert [path.name for path in tmp_path.glob("entries/*/*")] == ["half"]
    folder = cache.entry("toy", 1, lambda folder: (folder / "whole").touch())
    assert {"half", "whole"} & {path.name for path in folder.iterdir()} == {"whole"}
    assert not cache.remove(folder.name)


@pytest.mark.parametrize(
    ("version", "day", "users", "chosen"),
    [
        ("2.0.8", date(2023, 8, 30), 15, "3.11"),
        ("2.0.8", date(2023, 8, 30), 12, "3.12"),
        ("2.0.9.post0", date(2023, 9, 28), 15, "3.11"),
        ("1.6.5", date(2022, 7, 13), 15, "3.10"),
        ("2.2.5", date(2024, 5, 22), 15, "3.15"),
    ],
)
def test_a_release_that_needs_another_python_gets_one_of_its_day(version, day, users, chosen):
    release = Release("lightning", version, day, (Build("", tuple(PYTHONS)),), False)
    assert _python_for([release], Interpreter("python", (3, users, 0), ())) == chosen
