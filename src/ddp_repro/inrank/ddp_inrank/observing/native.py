"""The two things that observing needs from C. `_ctypes` serves, since `ctypes` is slow to import."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any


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


def _function(name: str) -> Any:
    import _ctypes

    c: Any = _ctypes
    pointer = type(c._SimpleCData)("pointer", (c._SimpleCData,), {"_type_": "P"})
    result = type(pointer)("result", (pointer,), {})  # a subclass is not turned into an int
    fields = {"_flags_": c.FUNCFLAG_CDECL | c.FUNCFLAG_PYTHONAPI, "_restype_": result}
    return type(c.CFuncPtr)("function", (c.CFuncPtr,), fields)(c.dlsym(c.dlopen(None), name))
