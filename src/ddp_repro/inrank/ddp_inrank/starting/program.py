"""Turns a fork of a warm server into `python script.py`, `python -m module` or `python -c code`."""

from __future__ import annotations

import builtins
import importlib
import os
import runpy
import signal
import sys
import threading
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, Mapping, NoReturn

from .. import IMPORT_ROOT
from ..observing import ending
from . import hidden, hooks
from .handover import die_by
from .shutdown import shut_down

_OUTPUT_LOST = 120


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


def run(request: dict[str, Any], printed_by_imports: bytes, preloaded: set[str]) -> NoReturn:
    os.write(2, printed_by_imports)
    _become_fresh(request)
    hooks.start()
    code = 0
    try:
        _run_main(*request["argv"][1:])
    except SystemExit as request_to_exit:
        code = _exit_code(request_to_exit.code)
    except BaseException as error:
        code = _show(error)
    ending.note_exit_code(code)
    try:
        if not shut_down(preloaded) and code >= 0:
            code = _OUTPUT_LOST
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
    threading.main_thread()._native_id = os.getpid()  # type: ignore[attr-defined]
    _correct_working_folders()
    if numpy_random := hidden.module("numpy.random"):
        numpy_random.seed()
    if "multiprocessing" in sys.modules:
        process: Any = sys.modules["multiprocessing.process"]
        sys.modules["__mp_main__"] = main
        process.ORIGINAL_DIR = os.getcwd()
        process.current_process().authkey = os.urandom(32)


def _correct_working_folders() -> None:
    """These libraries note the working folder as they are imported, and the server's is the root."""
    for name, attribute, value in (
        ("torch._dynamo.config", "debug_dir_root", "/torch_compile_debug"),
        ("hypothesis.configuration", "__hypothesis_home_directory_default", Path("/.hypothesis")),
    ):
        module = hidden.module(name)
        if getattr(module, attribute, None) == value:
            setattr(module, attribute, type(value)(f"{os.getcwd()}{value}"))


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
        return (code or 0) & 0xFF if abs(code or 0) <= sys.maxsize else 0xFF
    print(code, file=sys.stderr)
    return 1


def _show(error: BaseException) -> int:
    """Returns the exit code, which the job's own hook can change."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename == __file__:
        trace = trace.tb_next
    sys.last_type, sys.last_value, sys.last_traceback = type(error), error.with_traceback(trace), trace
    try:
        sys.excepthook(type(error), error, trace)
    except SystemExit as request_to_exit:
        return _exit_code(request_to_exit.code)
    except BaseException as failure:
        failure.__context__ = None
        failure.__traceback__ = failure.__traceback__ and failure.__traceback__.tb_next
        for title, each in (("Error in sys.excepthook:", failure), ("\nOriginal exception was:", error)):
            print(title, file=sys.stderr)
            traceback.print_exception(type(each), each, each.__traceback__)
    return -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
