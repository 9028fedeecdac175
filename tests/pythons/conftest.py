"""These tests need no torch, and depend on CPython's insides. Each runs on every Python that is on PATH."""

import functools
import os
import shutil
import subprocess
import sys

import pytest

from ddp_repro.inrank.ddp_inrank import READABLE_PYTHONS


@functools.cache
def find_python(minor):
    if minor == sys.version_info[1]:
        return sys.executable
    found = shutil.which(f"python3.{minor}")
    in_pyenv = {**os.environ, "PYENV_VERSION": f"3.{minor}"}
    asked = found and subprocess.run(
        [found, "-c", "import sys; print(sys.executable)"], env=in_pyenv, capture_output=True, text=True
    )
    return asked and asked.stdout.strip()


MINORS = [
    pytest.param(minor, id=f"3.{minor}", marks=() if minor == sys.version_info[1] else pytest.mark.slow)
    for minor in READABLE_PYTHONS
]


@pytest.fixture(params=MINORS)
def minor(request):
    return request.param


@pytest.fixture
def python(minor):
    return find_python(minor) or pytest.skip(f"python3.{minor} is not on PATH")
