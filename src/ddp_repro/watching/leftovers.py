"""The files that ranks leave in the run's folder: output, values and crash dumps."""

import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ..inrank.ddp_inrank import IMPORT_ROOT, NATIVE_DUMP, OUTPUT, VALUE
from ..launching.folder import discard_range
from ..outcomes.model import Error, Frame, Stack
from ..outcomes.secrets import Secrets
from .process import Process
from .processes import Processes

KEPT_BYTES = 64 * 1024
"""Of each rank's output, this much of the start and this much of the end."""
_MARGIN = 4096  # read beyond a cut, so that a secret across it is still recognised
_TRIM_FROM = 4 * 1024 * 1024
_DUMPED_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_CRASH = re.compile(r"Fatal Python error: (\w+)")
_CRASH_SIGNALS = {
    "Segmentation": signal.SIGSEGV,
    "Aborted": signal.SIGABRT,
    "Bus": signal.SIGBUS,
    "Floating": signal.SIGFPE,
    "Illegal": signal.SIGILL,
}


def trim_outputs(folder: Path, processes: Processes) -> None:
    for process in processes:
        path = folder / OUTPUT.format(process.pid)
        with suppress(OSError):
            status = path.stat()
            if status.st_blocks * 512 > _TRIM_FROM:
                discard_range(path, KEPT_BYTES + _MARGIN, status.st_size - KEPT_BYTES - _MARGIN)


def output_bytes(folder: Path, process: Process) -> int:
    with suppress(OSError):
        return (folder / OUTPUT.format(process.pid)).stat().st_size
    return 0


def collect_leftovers(folder: Path, processes: Processes, secrets: Secrets) -> None:
    secrets.take_in(folder)
    for process in processes.followed():
        with suppress(FileNotFoundError):
            process.output = _head_and_tail(folder / OUTPUT.format(process.pid), secrets)
        with suppress(FileNotFoundError):
            dump = (folder / NATIVE_DUMP.format(process.pid)).read_bytes().decode("unicode_escape", "replace")
            process.dumped_stack = _dumped_stack(dump)
            if crash := _CRASH.match(dump):
                process.own_exit_code = -_CRASH_SIGNALS.get(crash[1], 0) or None
        if process.returned:
            process.value = (folder / VALUE.format(process.pid)).read_bytes()
        process.raised = _hidden(process.raised, secrets)
        process.swallowed = _hidden(process.swallowed, secrets)
        process.handling = _hidden(process.threads[0].handling, secrets) if process.threads else None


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


def _dumped_stack(dump: str) -> Stack:
    """faulthandler lists the innermost frame first. A second thread may crash too, and add its own."""
    first = dump.partition("(most recent call first):")[2].partition("\n\n")[0]
    frames = [Frame(file, int(line), function) for file, line, function in _DUMPED_FRAME.findall(first)]
    return tuple(frame for frame in reversed(frames) if not frame.file.startswith(IMPORT_ROOT))


def _hidden(error: Error | None, secrets: Secrets) -> Error | None:
    if error is None:
        return None
    return replace(
        error, message=secrets.hide(error.message)[:KEPT_BYTES], after=_hidden(error.after, secrets)
    )
