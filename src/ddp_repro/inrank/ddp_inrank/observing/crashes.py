"""Has a process that crashes write its stack to the run's folder."""

from __future__ import annotations

import faulthandler
import fcntl
import os
import sys
from contextlib import suppress

from .. import NATIVE_DUMP
from .events import run_file
from .standins import Call, Steps, observe

_HIGHEST_DESCRIPTOR = 4095
_enable, _is_enabled = faulthandler.enable, faulthandler.is_enabled
_dump: int | None = None
_is_ours = False


def install() -> None:
    observe(faulthandler, "enable", _yield_to_the_job)
    observe(faulthandler, "disable", _yield_to_the_job)
    observe(faulthandler, "is_enabled", _show_the_jobs_view)


def arm() -> None:
    global _dump, _is_ours
    if _is_enabled() and not _is_ours:
        return
    with suppress(OSError):
        path = run_file(NATIVE_DUMP.format(os.getpid()))
        opened = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            # A job may close all its descriptors. Its next files then get the lowest numbers.
            number = min(os.sysconf("SC_OPEN_MAX") - 1, _HIGHEST_DESCRIPTOR)
            if _dump is not None and os.readlink(f"/proc/self/fd/{_dump}").startswith(run_file()):
                os.close(_dump)  # the parent's
            _dump = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, number)
        finally:
            os.close(opened)
        _enable(_dump, all_threads=False, **({"c_stack": False} if sys.version_info >= (3, 14) else {}))
        _is_ours = True


def arm_in_fork() -> None:
    if _is_ours:
        arm()


def _yield_to_the_job(call: Call) -> Steps:
    global _is_ours
    result = yield
    if result.value is True and _is_ours:  # `disable` tells whether it was enabled
        result.value = False
    _is_ours = _is_ours and result.error is not None


def _show_the_jobs_view(call: Call) -> Steps:
    result = yield
    result.value = result.value and not _is_ours
