"""The files that ranks leave in the run's folder: output, values and crash dumps."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ..inrank.ddp_inrank import IMPORT_ROOT, NATIVE_DUMP, OUTPUT, VALUE
from ..launching.folder import discard_range
from ..outcomes.model import Error, Frame, Stack
from ..outcomes.secrets import Secrets
from .processes import Processes

KEPT_BYTES = 64 * 1024
"""Of each rank's output, this much of the start and this much of the end."""
_MARGIN = 4096  # read beyond a cut, so that a secret across it is still recognised
_TRIM_FROM = 4 * 1024 * 1024
_DUMPED_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')


def trim_outputs(folder: Path, processes: Processes) -> None:
    for process in processes:
        path = folder / OUTPUT.format(process.pid)
        with suppress(OSError):
            status = path.stat()
            if status.st_blocks * 512 > _TRIM_FROM:
                discard_range(path, KEPT_BYTES + _MARGIN, status.st_size - KEPT_BYTES - _MARGIN)


def collect_leftovers(folder: Path, processes: Processes, secrets: Secrets) -> None:
    for process in processes:
        with suppress(FileNotFoundError):
            process.output = _head_and_tail(folder / OUTPUT.format(process.pid), secrets)
        with suppress(FileNotFoundError):
            process.dumped_stack = _last_dumped_stack((folder / NATIVE_DUMP.format(process.pid)).read_bytes())
        if process.returned:
            process.value = (folder / VALUE.format(process.pid)).read_bytes()
        process.raised = _hidden(process.raised, secrets)
        process.swallowed = _hidden(process.swallowed, secrets)


def remove_scratch(processes: Processes) -> None:
    for folder in processes.scratch_folders:
        shutil.rmtree(folder, ignore_errors=True)


def _head_and_tail(path: Path, secrets: Secrets) -> str:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        reach = KEPT_BYTES + _MARGIN
        if size <= 2 * reach:
            return secrets.hide(file.read().decode(errors="replace"))
        head, tail = (
            os.pread(file.fileno(), reach, start).decode(errors="replace") for start in (0, size - reach)
        )
    head, tail = secrets.hide(head)[:-_MARGIN], secrets.hide(tail)[_MARGIN:]
    return f"{head}\n[... the middle of {size:,} bytes is left out ...]\n{tail}"


def _last_dumped_stack(dump: bytes) -> Stack:
    """faulthandler lists the main thread last, and its innermost frame first."""
    last = dump.decode("unicode_escape", errors="replace").rpartition("(most recent call first):")[2]
    frames = [Frame(file, int(line), function) for file, line, function in _DUMPED_FRAME.findall(last)]
    return tuple(frame for frame in reversed(frames) if not frame.file.startswith(IMPORT_ROOT))


def _hidden(error: Error | None, secrets: Secrets) -> Error | None:
    if error is None:
        return None
    return replace(
        error, message=secrets.hide(error.message)[:KEPT_BYTES], after=_hidden(error.after, secrets)
    )
