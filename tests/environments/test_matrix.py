import shutil
from pathlib import Path

import pytest

from ddp_repro.environments.install import create
from ddp_repro.environments.matrix import read_matrix
from ddp_repro.errors import UsageError

ROOT = Path(__file__).parents[2]
MATRIX = """\
default: one
environments:
  one:
    python: "3.11"
    as-of: 2024-01-01
    packages: {lightning: "2.1.0"}
"""


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"3.11"', "3.10", "in one: Expected `str`, got `float`"),
        ("packages", "package", "unknown field `package`"),
        ('"2.1.0"', '"two"', "Invalid version"),
        ('"2.1.0"', '"2.6.2"', "malicious"),
        ('lightning: "2.1.0"', 'Pytorch_Lightning: "2.6.3.0"', "malicious"),
        ("    as-of: 2024-01-01\n", "", "need an `as-of` date"),
        ("default: one", "default: on1", "did you mean one"),
        ("{lightning", "{{lightning", "line 6"),
        (MATRIX, "", "malformed matrix"),
    ],
)
def test_a_malformed_matrix_gets_one_line(script, old, new, complaint):
    with pytest.raises(UsageError, match=complaint) as raised:
        read_matrix(script(MATRIX.replace(old, new), name="matrix.yaml"))
    assert "\n" not in str(raised.value)


def test_each_lightning_environment_is_named_for_its_release():
    environments = read_matrix(ROOT / "matrix.yaml").environments
    named = {name: each for name, each in environments.items() if name.startswith("lightning")}
    assert named
    for name, environment in named.items():
        assert environment.pins["lightning"].startswith(name.removeprefix("lightning") + ".")


@pytest.fixture
def tox_list(sandbox):
    def run(matrix):
        for name in ("tox.ini", "toxfile.py"):
            shutil.copy(ROOT / name, sandbox.cwd)
        (sandbox.cwd / "matrix.yaml").write_text(matrix)
        process = sandbox.start("tox", "list", "--no-desc")
        return (*process.communicate(), process.returncode)

    return run


def test_tox_follows_the_matrix(tox_list):
    assert tox_list(MATRIX.replace("one", "lightning9.9"))[0].split() == ["lightning9.9", "gpu"]


def test_tox_names_a_malformed_matrix_in_one_line(tox_list):
    _, errors, code = tox_list(MATRIX.replace("python", "pyton"))
    assert (code, errors.count("\n")) == (2, 1)
    assert "unknown field `pyton`" in errors


def test_installing_never_clears_a_folder_that_holds_something_else(script, tmp_path):
    file = script(MATRIX, name="matrix.yaml")
    with pytest.raises(UsageError, match="holds something else"):
        create(read_matrix(file).named("one"), tmp_path)
    assert file.exists()
