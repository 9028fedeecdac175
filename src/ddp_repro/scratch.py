"""A temporary folder that even a kill does not leave behind. Run alone, this file is what removes it."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PATIENCE = 10.0


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="ddp-repro-")).resolve()
    command = [sys.executable, "-I", "-S", __file__, str(folder)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, cwd="/", stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ):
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
        folder.chmod(0o700)
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                _unlock(Path(entry))


if __name__ == "__main__":
    sys.stdin.read()
    give_up = time.monotonic() + _PATIENCE
    while os.path.exists(sys.argv[1]) and time.monotonic() < give_up:  # the job may still be writing
        remove_tree(Path(sys.argv[1]))
        time.sleep(0.1)
