"""What observing needs from C. `_ctypes` serves before torch, since `ctypes` is slow to import."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial
from typing import Any, Callable

_READ_AND_WRITE, _SHARED = 3, 1


def thread_state() -> int | None:
    """The address from which the controller finds every thread's stack."""
    with suppress(ImportError, OSError):
        return int(_function("PyThreadState_Get")().value)
    return None


def write_exit_code_to(path: str) -> None:
    """Python tells no hook the code of a `raise SystemExit`, but glibc does: it calls `fputc(code, file)`."""
    with suppress(ImportError, OSError):
        on_exit, file = _function("on_exit"), _function("fopen")(os.fsencode(path), b"we")
        if file:
            on_exit(_function("fputc"), file)


def raising(signal: int) -> Callable[[], object]:
    """Unlike `signal.raise_signal`, it leaves the handler to the next line of Python that runs."""
    return partial(_function("raise"), signal)


def map_file(fd: int, size: int) -> memoryview:
    """Python's own `mmap` would keep a descriptor, which the job could close and then reuse."""
    from ctypes import c_char, c_size_t, c_ssize_t

    address = _function("mmap")(None, c_size_t(size), _READ_AND_WRITE, _SHARED, fd, c_ssize_t(0)).value
    if c_ssize_t(address).value == -1:
        raise OSError("cannot map the file")
    return memoryview((c_char * size).from_address(address)).cast("B")


def _function(name: str) -> Any:
    import _ctypes

    c: Any = _ctypes
    pointer = type(c._SimpleCData)("pointer", (c._SimpleCData,), {"_type_": "P"})
    result = type(pointer)("result", (pointer,), {})  # a subclass is not turned into an int
    fields = {"_flags_": c.FUNCFLAG_CDECL | c.FUNCFLAG_PYTHONAPI, "_restype_": result}
    return type(c.CFuncPtr)("function", (c.CFuncPtr,), fields)(c.dlsym(c.dlopen(None), name))
