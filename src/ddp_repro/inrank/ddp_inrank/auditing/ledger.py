"""A process's audit on disk: lines of JSON, and a mapped file of tallies for its passes over data.

Both are written as the job goes, so they outlast any end of it. Both have a limit.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from json import dumps

from .. import AUDIT_LINES, AUDIT_TALLIES
from ..observing import compiler, journal
from ..observing.events import append_line, run_file

MOST_PASSES = 1024
_MOST_BYTES = 16 * 2**20
_DENSE, _PER_DOUBLING = 256, 64

# The first tally says whether anything was lost. Each pass then has these.
BATCHES, SAMPLES, LEVEL, IS_WHOLE, OWN_STEPS, SHARED_STEPS, LAST_STEP, OPTIMIZER, PER_PASS = range(9)
TALLIES_BYTES = 8 * (1 + MOST_PASSES * PER_PASS)

is_on = False
in_detail = False
"""Whether to record also what only a comparison of two runs can use."""
_tallies: memoryview | None = None


def start(detailed: bool) -> None:
    global is_on, in_detail
    is_on, in_detail = True, detailed


def start_in_fork() -> None:
    global _tallies
    _tallies = None


def write(kind: str, frames: str = "", **fields: object) -> None:
    """`frames` are those of its stack, as JSON."""
    _open()
    write_for(os.getpid(), kind, frames, **fields)


def write_for(pid: int, kind: str, frames: str = "", **fields: object) -> None:
    path = run_file(AUDIT_LINES.format(pid))
    line = f'{{"stack": [{frames}], {dumps({"kind": kind, **fields})[1:]}'
    if os.stat(path).st_size > _MOST_BYTES or not append_line(path, line):
        raise OSError("no room in the audit")


def tally_of(number: int) -> memoryview:
    if number >= MOST_PASSES:
        raise OSError("no room in the audit")
    return _open()[1 + number * PER_PASS :][:PER_PASS]


def _open() -> memoryview:
    global _tallies
    if _tallies is None:
        os.close(journal.create(run_file(AUDIT_LINES.format(os.getpid()))))
        _tallies = journal.mapped(run_file(AUDIT_TALLIES.format(os.getpid())), TALLIES_BYTES).cast("q")
    return _tallies


class recording:
    """Hides the looks at tensors from the job's function modes and its compiler, and lets no error out."""

    def __enter__(self) -> None:
        torch = sys.modules["torch"]
        self._set_compiler = compiler.switch_of(torch)
        self._compiling = self._set_compiler(None)
        self._hiding = torch._C.DisableTorchFunction()
        self._hiding.__enter__()

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> bool:
        has_failed = kind is not None and issubclass(kind, Exception)
        if has_failed:
            with suppress(OSError):
                _open()[0] = 1
        self._hiding.__exit__(None, None, None)
        self._set_compiler(self._compiling)
        return has_failed


def is_due(number: int) -> bool:
    """Every one at first, and then ever fewer. Each rank picks the same without a word to the others."""
    return number <= _DENSE or number % _interval(number) == 0


def _interval(number: int) -> int:
    return (1 << number.bit_length() - 1) // _PER_DOUBLING


def is_power_of_two(number: int) -> bool:
    return number & (number - 1) == 0


def steps_made() -> int:
    book = journal.current()
    return book.counters[journal.STEPS] if book else 0
