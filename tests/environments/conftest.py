import subprocess
import sys

import pytest


@pytest.fixture
def python(tmp_path_factory):
    """The interpreter of an empty environment of the user's, without pip."""
    venv = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    return venv / "bin/python"
