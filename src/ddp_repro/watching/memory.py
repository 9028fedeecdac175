"""Reads Python's stacks out of another process's memory, which that process cannot notice.

Nothing is locked, so a running thread may change under the reader. Whatever does not read as it should
raises `Unreadable`, and a stack counts only as far as two readings agree.
"""

import os
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from ..inrank.ddp_inrank import IMPORT_ROOT, WARM_ENTRY
from ..outcomes.model import Error, Frame, Stack
from . import layouts
from .events import Python
from .line_tables import line_at

_MOST_LINKS = 20_000
_LONGEST_TEXT = 200_000
_TAG_BITS = 3
_PTHREAD_SIZE = 1024
_Thread = tuple[Stack, Error | None]  # and the exception that it is handling


class Unreadable(Exception):
    pass


class _Code(NamedTuple):
    file: str
    function: str
    first_line: int
    line_table: bytes


def read_threads(pid: int, python: Python, native_ids: Collection[int]) -> dict[int, _Thread]:
    """By kernel id. Raises OSError without the right to read."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        reader = _Reader(memory.fileno(), python.minor)
        return {
            native_id: reader.thread(state)
            for native_id, state in reader.thread_states(pid, python, native_ids).items()
        }


class _Reader:
    def __init__(self, memory: int, minor: int) -> None:
        self._memory, self._minor, self._at = memory, minor, layouts.BY_MINOR[minor]
        self._codes: dict[int, _Code] = {}

    def thread_states(self, pid: int, python: Python, native_ids: Collection[int]) -> dict[int, int]:
        main = python.thread_state
        if self._pointer(main + self._at.thread_ident) != python.thread_ident:
            raise Unreadable  # the process has become another program
        others = [
            state for link in layouts.THREAD_LINKS for state in self._chain(main, link) if state != main
        ]
        if self._at.native_id:
            return {**{self._pointer(state + self._at.native_id): state for state in others}, pid: main}
        # Old Python knows only the C library's record of a thread. Its kernel id is somewhere in there.
        states = [main, *others]
        records = [
            self._bytes(self._pointer(state + self._at.thread_ident), _PTHREAD_SIZE) for state in states
        ]
        for column in zip(
            *(struct.unpack(f"{_PTHREAD_SIZE // 4}i", record) for record in records), strict=True
        ):
            if column[0] == pid and len(set(column).intersection(native_ids)) == len(column):
                return dict(zip(column, states, strict=True))
        raise Unreadable

    def thread(self, state: int) -> _Thread:
        stack: Stack = ()
        handling = None
        for _ in range(3):
            with suppress(Unreadable):
                pairs = zip(self._stack(state), self._stack(state), strict=False)
                stack = tuple(frame for frame, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
                handling = self._handled_exception(state)
                break
        return stack, handling

    def _stack(self, state: int) -> Stack:
        innermost = self._pointer(state + self._at.current_frame)
        if self._at.frame_in_cframe is not None:
            innermost = self._pointer(innermost + self._at.frame_in_cframe)
        frames = filter(None, map(self._frame, self._chain(innermost, self._at.caller)))
        of_the_job = takewhile(lambda frame: frame.file != WARM_ENTRY, frames)
        return tuple(frame for frame in of_the_job if not frame.file.startswith(IMPORT_ROOT))[::-1]

    def _frame(self, frame: int) -> Frame | None:
        at = self._at
        if at.owner and self._bytes(frame + at.owner, 1)[0] >= layouts.OWNED_BY_C:
            return None
        address = self._pointer(frame + at.code) & ~_TAG_BITS
        if at.bytecode:
            offset = self._pointer(frame + at.instruction) - (address + at.bytecode)
        else:
            offset = self._int(frame + at.instruction) * (2 if self._minor == 10 else 1)
        return self._place(address, offset)

    def _place(self, address: int, offset: int) -> Frame:
        code = self._codes.get(address) or self._codes.setdefault(address, self._code(address))
        if self._minor <= 10 and len(code.line_table) % 2:  # the code was freed while it was read
            raise Unreadable
        return Frame(code.file, line_at(self._minor, code.line_table, code.first_line, offset), code.function)

    def _code(self, address: int) -> _Code:
        if self._type_names(address)[0] != "code":
            raise Unreadable
        file, function = (self._text(self._pointer(address + self._at.file + shift)) for shift in (0, 8))
        table = self._pointer(address + self._at.line_table)
        content = self._bytes(table + layouts.BYTES_CONTENT, self._pointer(table + layouts.SIZE))
        return _Code(file, function, self._int(address + self._at.first_line), content)

    def _handled_exception(self, state: int) -> Error | None:
        at = self._at
        for item in self._chain(self._pointer(state + at.exceptions), at.outer_exception):
            error = self._pointer(item + at.exception)
            names = self._type_names(error) if error else []
            if "BaseException" in names:
                traces = self._chain(self._pointer(error + at.traceback), layouts.NEXT_TRACEBACK)
                stack = tuple(f for f in map(self._raised_at, traces) if not f.file.startswith(IMPORT_ROOT))
                return Error(names[0], self._message(error, names), tuple(names[1:-1]), stack)
        return None

    def _raised_at(self, trace: int) -> Frame:
        frame = self._pointer(trace + layouts.TRACEBACK_FRAME)
        if self._at.bytecode:
            frame = self._pointer(frame + layouts.INTERPRETER_FRAME)
        code = self._pointer(frame + self._at.code) & ~_TAG_BITS
        return self._place(code, self._int(trace + layouts.TRACEBACK_OFFSET))

    def _message(self, error: int, names: list[str]) -> str:
        """Near to `str(error)`, which only the process itself could run."""
        arguments = self._pointer(error + layouts.ARGUMENTS)
        items = range(min(self._pointer(arguments + layouts.SIZE), 8))
        values = [self._value(self._pointer(arguments + self._at.tuple_items + 8 * index)) for index in items]
        if "OSError" in names and len(values) == 2:
            file = self._pointer(error + self._at.traceback + layouts.FILE_AFTER_TRACEBACK)
            return f"[Errno {values[0]}] {values[1]}" + (f": {self._value(file)!r}" if file else "")
        if len(values) == 1 and "KeyError" not in names:
            return str(values[0])
        return ", ".join(map(repr, values))

    def _value(self, address: int) -> object:
        kind = self._type_names(address)[0]
        if kind == "str":
            return self._text(address)
        if kind == "int":
            size, digit = struct.unpack("qI", self._bytes(address + layouts.SIZE, 12))
            digits = size if self._minor < 12 else (size >> 3) * (1 - (size & 3))
            if abs(digits) <= 1:
                return digits * digit
        return f"<{kind}>"

    def _type_names(self, address: int) -> list[str]:
        kinds = self._chain(self._pointer(address + layouts.TYPE), layouts.TYPE_BASE)
        names = (self._bytes(self._pointer(kind + layouts.TYPE_NAME), 256, whole=False) for kind in kinds)
        return [name.partition(b"\0")[0].decode(errors="replace").rpartition(".")[2] for name in names] or [
            ""
        ]

    def _text(self, address: int) -> str:
        length, _, flags = struct.unpack("qqB", self._bytes(address + layouts.SIZE, 17))
        width, is_compact, is_ascii = flags >> 2 & 7, flags >> 5 & 1, flags >> 6 & 1
        encoding = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}.get(width)
        if not (is_compact and encoding):
            return "<text>"
        start = address + (self._at.ascii_content if is_ascii else self._at.wide_content)
        return self._bytes(start, min(length, _LONGEST_TEXT) * width).decode(encoding, errors="replace")

    def _chain(self, address: int, link: int) -> Iterator[int]:
        for _ in range(_MOST_LINKS):
            if not address:
                return
            yield address
            address = self._pointer(address + link)
        raise Unreadable

    def _pointer(self, address: int) -> int:
        return int.from_bytes(self._bytes(address, 8), "little")

    def _int(self, address: int) -> int:
        return int.from_bytes(self._bytes(address, 4), "little", signed=True)

    def _bytes(self, address: int, size: int, whole: bool = True) -> bytes:
        if not 0 <= size <= 4 * _LONGEST_TEXT:
            raise Unreadable
        try:
            content = os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            raise Unreadable from None
        if whole and len(content) < size:
            raise Unreadable
        return content
