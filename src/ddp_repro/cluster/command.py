"""Runs a watched command as if nothing stood between it and its launcher.

This thread only passes on signals and waits. Whatever can block or fail happens in the watcher's.
"""

import os
import resource
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from ..errors import HarnessError
from ..inrank.ddp_inrank import AUDIT, IMPORT_ROOT, WATCHED
from ..inrank.ddp_inrank.starting import before_exec
from ..inrank.ddp_inrank.starting.handover import die_by
from ..inrank.ddp_inrank.starting.keeper import adopt_orphans, reap
from ..launching.folder import run_folder
from ..launching.variables import observer_variables
from ..scratch import folder_without_cleaner
from .place import find_place
from .scratch import Scratch
from .watcher import LAST_WORDS, Exit, Signalled, Watcher, complain

ENDED_AS_HUNG = 124
_ENDING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_PASSED_ON = {*_ENDING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGABRT, signal.SIGXCPU}
_LONGEST_FAREWELL = LAST_WORDS + 5  # the shared folder may not answer


def watch(command: Sequence[str], shared: Path, end_hung: float | None, audit: bool) -> int:
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(run_folder(None, folder_without_cleaner()))
        except HarnessError as error:
            complain(f"{error}; nothing is watched")
            _restore_signals(set())
            os.execvp(command[0], list(command))
        scratch, place = Scratch(folder), find_place(command, os.environ)
        adopt_orphans()
        job = _start(command, folder, audit)
        watcher = Watcher(shared, scratch, place, job.pid, end_hung, audit)
        thread = threading.Thread(target=_follow, args=[watcher], daemon=True)
        witness = stack.enter_context(_Witness(watcher))
        thread.start()
        job.returncode = code = _stand_for(job.pid, watcher, witness)
        give_up = time.monotonic() + _LONGEST_FAREWELL
        while thread.is_alive() and time.monotonic() < give_up:
            thread.join(0.02)
            _reap(watcher)
    if watcher.ended_the_job:
        return ENDED_AS_HUNG
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        die_by(-code)
    return code


def _start(command: Sequence[str], folder: Path, audit: bool) -> subprocess.Popen[bytes]:
    path = os.pathsep.join(filter(None, [IMPORT_ROOT, os.environ.get("PYTHONPATH")]))
    env = {**os.environ, **observer_variables(folder, 0, {}), WATCHED: "1", "PYTHONPATH": path}
    if audit:
        env[AUDIT] = "1"
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})

    def prepare() -> None:
        before_exec.die_with_parent()  # the only way to pass SIGKILL on
        _restore_signals(mask)

    # MPI launchers hand their ranks open descriptors.
    return subprocess.Popen(command, env=env, close_fds=False, preexec_fn=prepare)


def _restore_signals(mask: set[int | signal.Signals]) -> None:
    before_exec.restore_signals_that_python_ignores()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _follow(watcher: Watcher) -> None:
    try:
        watcher.follow()
    except Exception as error:
        complain(f"watching stopped on {error!r}")


def _stand_for(pid: int, watcher: Watcher, witness: "_Witness") -> int:
    while True:
        number = signal.sigwait({*_PASSED_ON, signal.SIGCHLD})
        if number == signal.SIGCHLD:
            if (code := _reap(watcher).get(pid)) is not None:
                return code
            continue
        if number in _ENDING and signal.getsignal(number) != signal.SIG_IGN:
            watcher.news.put(Signalled(signal.Signals(number).name, time.monotonic()))
        if not witness.also_got(number):
            os.kill(pid, number)


def _reap(watcher: Watcher) -> dict[int, int]:
    codes = dict(reap())
    for pid, code in codes.items():
        watcher.news.put(Exit(pid, code, time.monotonic()))
    return codes


class _Witness:
    """Tells whether a signal went to the whole job, as Ctrl-C does: the job must not get it twice.

    It is an idle sibling of the command, whose signals are blocked and so stay pending.
    """

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "_Witness":
        with suppress(OSError):
            self._process = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
            self._watcher.detector.bystanders = {self._process.pid}
        return self

    def __exit__(self, *error: object) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._process = None

    def also_got(self, number: int) -> bool:
        time.sleep(0.05)  # Slurm signals one process after another
        try:
            status = Path(f"/proc/{self._process and self._process.pid}/status").read_text()
        except OSError:
            return False
        pending = int(status.partition("ShdPnd:")[2].split()[0], 16) >> (number - 1) & 1
        if pending:
            self.__exit__()
            self.__enter__()
        return bool(pending)
