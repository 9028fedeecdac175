"""A temporary folder that even a kill does not leave behind. Run alone, this file is what removes it."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import SystemRandom
from string import ascii_lowercase

_PATIENCE = 10.0
# A shell does the waiting, since a Python for each run would slow short tests down.
_UNLESS_DISMISSED = 'read _ || [ ! -e "$0" ] || exec "$@" "$0"'


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """The cleaner has the name before the folder exists, so that no kill can come too early."""
    folder = _fresh_name(parent)
    command = ["/bin/sh", "-c", _UNLESS_DISMISSED, str(folder), sys.executable, "-I", "-S", __file__]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, cwd="/", stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as cleaner:
        with _made(folder):
            yield folder
        cleaner.communicate(b"\n")


@contextmanager
def folder_without_cleaner() -> Iterator[Path]:
    """For a process that takes each of its children for a part of the job."""
    with _made(_fresh_name(None)) as folder:
        yield folder


def _fresh_name(parent: Path | None) -> Path:
    letters = "".join(SystemRandom().choices(ascii_lowercase, k=10))
    return Path(parent or tempfile.gettempdir()).resolve() / f"ddp-repro-{letters}"


@contextmanager
def _made(folder: Path) -> Iterator[Path]:
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        remove_tree(folder)


def remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _unlock(folder)  # a job may have left read-only folders, and an overlay does
    shutil.rmtree(folder, ignore_errors=True)


def _unlock(folder: Path) -> None:
    with suppress(OSError):
        if stat.S_ISDIR(folder.lstat().st_mode):  # a job can put a link in its folder's place
            folder.chmod(0o700)
            for entry in list(folder.iterdir()):
                _unlock(entry)


if __name__ == "__main__":
    sys.stdin.read()
    give_up = time.monotonic() + _PATIENCE
    while os.path.exists(sys.argv[1]) and time.monotonic() < give_up:  # the job may still be writing
        remove_tree(Path(sys.argv[1]))
        time.sleep(0.1)
