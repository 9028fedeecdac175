"""Turns a fork of a warm server into `python script.py`, `python -m module` or `python -c code`."""

from __future__ import annotations

import atexit
import builtins
import ctypes
import gc
import importlib
import io
import os
import runpy
import signal
import sys
import threading
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, Mapping, NoReturn

from .. import IMPORT_ROOT
from ..observing import ending, observer
from . import hidden
from .handover import die_by

_flush_c_streams = ctypes.CDLL(None).fflush


def python_path(request: dict[str, Any]) -> list[str]:
    entries = request["env"].get("PYTHONPATH", "").split(os.pathsep)
    absolute = (os.path.normpath(os.path.join(request["cwd"], entry)) for entry in entries)
    return [entry for entry in dict.fromkeys(absolute) if entry != IMPORT_ROOT]


def put_ahead(folders: list[str]) -> None:
    sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in folders)]


def first_path(request: dict[str, Any]) -> str:
    """The folder that Python puts at the head of sys.path."""
    script, cwd = request["argv"][1], str(request["cwd"])
    return cwd if script in ("-m", "-c") else os.path.dirname(os.path.realpath(os.path.join(cwd, script)))


def set_environment(env: Mapping[str, str]) -> None:
    for name in os.environ.keys() - env.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in env.items() if os.environ.get(name) != value})


def run(request: dict[str, Any], printed_by_imports: bytes) -> NoReturn:
    os.write(2, printed_by_imports)
    preloaded = set(sys.modules) - {"__main__", "__mp_main__"}
    _become_fresh(request)
    observer.start()
    code = 0
    try:
        _run_main(*request["argv"][1:])
    except SystemExit as request_to_exit:
        code = _exit_code(request_to_exit.code)
    except BaseException as error:
        code = -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
        _show(error)
    ending.note_exit_code(code)
    try:
        _shut_down(preloaded)
    finally:
        if code < 0:
            die_by(-code)
        os._exit(code)


def _become_fresh(request: dict[str, Any]) -> None:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = request["argv"]
    put_ahead(python_path(request))
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, "" if request["argv"][1] == "-c" else first_path(request))
    importlib.invalidate_caches()
    sys.modules["torch"].default_generator.seed()
    if numpy_random := sys.modules.get("numpy.random", hidden.modules.get("numpy.random")):
        numpy_random.seed()
    if "multiprocessing" in sys.modules:
        process: Any = sys.modules["multiprocessing.process"]
        sys.modules["__mp_main__"] = main
        process.ORIGINAL_DIR = os.getcwd()
        process.current_process().authkey = os.urandom(32)


def _run_main(program: str, *arguments: str) -> None:
    namespace = vars(sys.modules["__main__"])
    if program == "-m":
        sys.argv[:] = [program, *arguments[1:]]
        runpy._run_module_as_main(arguments[0])  # type: ignore[attr-defined]
    elif program == "-c":
        sys.argv[:] = [program, *arguments[1:]]
        exec(compile(arguments[0], "<string>", "exec", dont_inherit=True), namespace)
    else:
        sys.argv[:] = [program, *arguments]
        path = os.path.join(os.getcwd(), program)
        loader = SourceFileLoader("__main__", path)
        namespace.update(__file__=path, __cached__=None, __loader__=loader)
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), namespace)


def _exit_code(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF
    print(code, file=sys.stderr)
    return 1


def _show(error: BaseException) -> None:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename == __file__:
        trace = trace.tb_next
    sys.last_type, sys.last_value, sys.last_traceback = type(error), error.with_traceback(trace), trace
    sys.excepthook(type(error), error, trace)


def _shut_down(preloaded: set[str]) -> None:
    """What Python does at exit, but for the job's own objects only: tearing torch down takes 0.2 s."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    threading.excepthook = lambda arguments: None  # Python would have frozen the daemon threads by now
    sys.last_value = sys.last_traceback = None
    main = vars(sys.modules["__main__"])
    for name in sys.modules.keys() - preloaded:
        if not hidden.was_hidden(name):
            sys.modules.pop(name, None)
    _release(main)
    gc.collect()
    _close_files()
    _flush_c_streams(None)


def _release(namespace: dict[str, object]) -> None:
    # Data goes first, so that a __del__ still finds the modules, classes and functions that it uses.
    for name, value in list(namespace.items()):
        if not (name.startswith("__") or isinstance(value, ModuleType) or callable(value)):
            namespace[name] = None


def _close_files() -> None:
    # Frozen objects are not listed, so these are the job's. The newest wraps the older, as gzip does.
    files = [item for item in gc.get_objects() if io._io._IOBase in type(item).__mro__]  # type: ignore[attr-defined]
    for file in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            file.flush()  # type: ignore[union-attr]
    wrapped_last = sorted(
        files, key=lambda file: isinstance(file, (io.FileIO, io.BufferedWriter, io.BufferedRandom))
    )
    for file in wrapped_last:
        with suppress(Exception):
            file.close()
