"""Where 64-bit CPython keeps what `memory` reads: byte offsets, from each version's own headers."""

from dataclasses import dataclass, replace

TYPE, SIZE = 8, 16
TYPE_NAME, TYPE_BASE = 24, 256
BYTES_CONTENT = 32
THREAD_LINKS = (0, 8)
ARGUMENTS = 24
FILE_AFTER_TRACEBACK = 48
NEXT_TRACEBACK, TRACEBACK_FRAME, TRACEBACK_OFFSET = 16, 24, 32
INTERPRETER_FRAME = 24
OWNED_BY_C = 3


@dataclass(frozen=True, kw_only=True)
class Layout:
    # PyThreadState
    thread_ident: int
    native_id: int | None = None
    current_frame: int
    frame_in_cframe: int | None = None
    exceptions: int
    # _PyErr_StackItem
    exception: int
    outer_exception: int
    # PyFrameObject, or _PyInterpreterFrame from 3.11
    caller: int
    code: int
    instruction: int
    owner: int | None = None
    # PyCodeObject
    file: int
    first_line: int
    line_table: int
    bytecode: int | None = None
    # Other objects
    traceback: int
    tuple_items: int = 24
    ascii_content: int = 48
    wide_content: int = 72


_8 = Layout(
    thread_ident=176, current_frame=24, exceptions=144, exception=8, outer_exception=24,
    caller=24, code=32, instruction=104, file=104, first_line=40, line_table=120, traceback=32,
)  # fmt: skip
_10 = replace(_8, instruction=96)
_11 = Layout(
    thread_ident=152, native_id=160, current_frame=56, frame_in_cframe=8, exceptions=120, exception=0,
    outer_exception=8, caller=48, code=32, instruction=56, file=112, first_line=72, line_table=136,
    bytecode=184, traceback=40,
)  # fmt: skip
_12 = replace(
    _11, thread_ident=136, native_id=144, frame_in_cframe=0, exceptions=104, caller=8, code=0, owner=70,
    first_line=68, bytecode=192, ascii_content=40, wide_content=56,
)  # fmt: skip
_13 = replace(
    _12, thread_ident=152, native_id=160, current_frame=72, frame_in_cframe=None, exceptions=120, bytecode=200
)
_14 = replace(_13, owner=74, bytecode=208, tuple_items=32)
_15 = replace(_14, thread_ident=176, native_id=184, exceptions=144)

BY_MINOR = {8: _8, 9: _8, 10: _10, 11: _11, 12: _12, 13: _13, 14: _14, 15: _15}
