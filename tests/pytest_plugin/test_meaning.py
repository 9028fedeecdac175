"""A marked test means what an unmarked one means, or it is refused."""

import ast
import json
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

from ddp_repro.errors import UsageError
from ddp_repro.inrank.ddp_inrank.calling.call import nccl_options

SUITE = Path(__file__).parent / "suite"
INI = """
[pytest]
filterwarnings = error:forbidden by ini
pythonpath = .
"""


def functions_in(file):
    nodes = ast.walk(ast.parse((SUITE / file).read_text()))
    return {node.name: node for node in nodes if getattr(node, "name", "").startswith("test_")}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each test's result and text, from one run of the suite."""
    folder = shutil.copytree(SUITE, tmp_path_factory.mktemp("meaning") / "suite")
    (folder / "shared.py").rename(folder / "conftest.py")
    (folder / "pytest.ini").write_text(INI)
    command = [sys.executable, "-m", "pytest", "-p", "recorder", "alike.py", "refused.py"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode == 1, run.stdout + run.stderr
    return json.loads((folder / "results.json").read_text())


def test_marked_and_unmarked_end_alike_or_are_refused_by_name(results, subtests):
    """One test, or each of xdist's workers would run the suite."""
    for name, where in product(functions_in("alike.py"), ("plain", "ranks")):
        with subtests.test(f"{name}[{where}]"):
            result, text = results[f"{name}[{where}]"]
            assert result == name.split("_")[1], text
    for name, function in functions_in("refused.py").items():
        with subtests.test(name):
            result, text = results[name]
            assert result in ("failed", "error"), text
            assert ast.get_docstring(function) in text


@pytest.fixture
def drawn():
    return torch.rand(1)


@pytest.mark.on_ranks(2)
def test_a_fixture_that_only_draws_leaves_the_ranks_their_own_randomness(drawn):
    draws = [None, None]
    dist.all_gather_object(draws, torch.rand(4).tolist())
    assert draws[0] != draws[1]


@pytest.fixture
def stubbed(monkeypatch):
    monkeypatch.setattr(json, "loads", lambda text: None)


@pytest.mark.on_ranks(2, not_carried=["stubbed"])
def test_a_fixture_can_be_left_in_pytests_process(stubbed):
    assert json.loads("1") == 1


def test_output_and_warnings_of_ranks_reach_pytest(pytester):
    pytester.makepyfile("""
        import warnings, pytest, torch

        @pytest.mark.on_ranks(2)
        def test():
            print("hello from", torch.distributed.get_rank())
            warnings.warn("take care", FutureWarning)
    """)
    result = pytester.runpytest_subprocess("-rP")
    result.assert_outcomes(passed=1, warnings=1)
    result.stdout.fnmatch_lines(["*FutureWarning: take care", "*Captured stdout call*", "*1] hello from 1"])


@pytest.mark.parametrize("leave", [pytest.param("sys.exit(0)", marks=pytest.mark.slow), "os._exit(0)"])
def test_leaving_before_the_body_ends_is_a_failure(pytester, leave):
    pytester.makepyfile(f"import os, sys, pytest\n@pytest.mark.on_ranks(2)\ndef test(): {leave}")
    pytester.runpytest_subprocess().assert_outcomes(failed=1)


def generator():
    yield


def test_a_generator_is_no_target(ddp):
    with pytest.raises(UsageError, match="generator, which is a generator"):
        ddp.run(generator)


@pytest.mark.parametrize(
    ("release", "bound"), [("1.13.1", False), ("2.9.1+cpu", False), ("2.15.0a0+git1", True), ("3.0.0", True)]
)
def test_nccl_is_given_its_device_where_set_device_is_ignored(release, bound):
    options = nccl_options(SimpleNamespace(__version__=release, device=torch.device), 3)
    assert options == ({"device_id": torch.device("cuda:3")} if bound else {})
