"""What Python does at exit, but for the job's own objects only: tearing torch down takes 0.2 s."""

from __future__ import annotations

import atexit
import ctypes
import gc
import io
import sys
import threading
from contextlib import suppress
from types import ModuleType

from . import hidden

_flush_c_streams = ctypes.CDLL(None).fflush


def shut_down(preloaded: set[str]) -> bool:
    """Returns whether the output could be written."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    threading.excepthook = lambda arguments: None  # Python would have frozen the daemon threads by now
    is_written = _flush_standard_streams()
    sys.last_value = sys.last_traceback = None
    _release(vars(sys.modules["__main__"]))
    # The collector would close a file before what wraps it has written its end.
    files = _open_files()
    for name in sys.modules.keys() - preloaded:
        if not hidden.was_hidden(name):
            sys.modules.pop(name, None)
    gc.collect()
    _flush_standard_streams()
    for file in files:
        with suppress(Exception):
            file.close()
    _flush_c_streams(None)
    return is_written


def _release(namespace: dict[str, object]) -> None:
    # A library may keep the script's globals alive. A __del__ still needs its modules, classes and functions.
    for name, value in list(namespace.items()):
        if not (name.startswith("__") or isinstance(value, ModuleType) or callable(value)):
            namespace[name] = None


def _open_files() -> list[io.IOBase]:
    # Frozen objects are not listed, so these are the job's. Wrappers, such as gzip's, go first.
    files = [item for item in gc.get_objects() if io._io._IOBase in type(item).__mro__]  # type: ignore[attr-defined]
    return sorted(files, key=_distance_from_the_job)


def _distance_from_the_job(file: io.IOBase) -> int:
    if isinstance(file, io.TextIOWrapper):
        return 0
    raw = file.raw if isinstance(file, io.BufferedWriter) else file
    if type(raw).__name__ == "_WriteBufferStream":  # from Python 3.12, a GzipFile's own buffer
        return 2
    if isinstance(file, (io.BufferedWriter, io.BufferedRandom)):
        return 2 if isinstance(file.raw, io.FileIO) else 0
    return 3 if isinstance(file, io.FileIO) else 1


def _flush_standard_streams() -> bool:
    is_written = True
    for file in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if file is not None and not getattr(file, "closed", False):
                file.flush()
        except Exception:
            is_written = False
    return is_written
