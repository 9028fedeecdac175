"""These tests need no torch, and depend on CPython's insides. Each runs on every Python that is on PATH."""

import functools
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
    asked = found and subprocess.run(
        [found, "-c", "import sys; print(sys.executable)"], capture_output=True, text=True
    )
    return asked and asked.stdout.strip()


@pytest.fixture(params=READABLE_PYTHONS, ids="3.{}".format)
def minor(request):
    return request.param


@pytest.fixture
def python(minor):
    return find_python(minor) or pytest.skip(f"python3.{minor} is not on PATH")
