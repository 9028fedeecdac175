"""What a thread is there for, as far as its stack and its name tell."""

import re
from enum import Enum, auto
from itertools import zip_longest

from ..inrank.ddp_inrank.observing import cuda
from ..outcomes.model import Frame, Stack
from .events import Thread
from .process import Process


class Role(Enum):
    PARKED = auto()
    """Only another thread of the job can wake it."""
    LISTENING = auto()
    """One of torch's network threads."""
    POLLING = auto()
    """Asks the store, again and again, whether the other ranks have come."""
    LOOPING = auto()
    """A library's thread that naps again and again, while none of the job's code waits for it."""
    IDLE = auto()
    """May wake, but not to release a rank."""
    SUPERVISING = auto()
    """Idle until a rank dies."""


_FORK_SERVER = "multiprocessing/forkserver.py"
# Threads that wake by the clock, for which no rule serves. Each is the end of a file's path, a function in
# it, and the function that it is calling, if any.
_HELPERS = {
    ("launchers/subprocess_script.py", "run", None): Role.SUPERVISING,
    ("tqdm/_monitor.py", "run", "wait"): Role.IDLE,
    ("rich/live.py", "run", "wait"): Role.IDLE,
    ("rich/progress.py", "run", "wait"): Role.IDLE,
    ("progress/rich_progress.py", "run", None): Role.IDLE,
    ("data/_utils/worker.py", "_worker_loop", "get"): Role.IDLE,
    ("data/_utils/pin_memory.py", "do_one_step", "get"): Role.IDLE,
    (_FORK_SERVER, "main", "select"): Role.IDLE,
    ("multiprocessing/managers.py", "serve_forever", "wait"): Role.IDLE,
    ("event_file_writer.py", "_run", "get"): Role.IDLE,
    ("event_file_writer.py", "run", "get"): Role.IDLE,
}
_GLOO_LOOP = "gloo_tcp_loop"
_MEMORY_TRIMMER = "jemalloc_bg_thd"  # comes with pyarrow
_AGENT = "elastic/agent/server/api.py"
_PACKAGE = re.compile(r"-packages/([^/]+)")


def helper_role(thread: Thread) -> Role | None:
    if not thread.stack and (thread.name == _MEMORY_TRIMMER or cuda.kind_by_name(thread.name) == "driver"):
        return Role.IDLE
    for frame, callee in zip_longest(thread.stack, thread.stack[1:]):
        called = callee and callee.function
        for (file, function, calling), role in _HELPERS.items():
            if frame.function == function and called == calling and frame.file.endswith(file):
                return role
    return None


def is_waiting_agent(stack: Stack, has_ranks: bool) -> bool:
    """torchrun's other threads only keep its rendezvous alive, and pass output on."""
    calls = [frame.function for frame in stack if frame.file.endswith(_AGENT)]
    return calls[-1:] == ["_invoke_run" if has_ranks else "_exit_barrier"]


def is_fork_server(thread: Thread) -> bool:
    return any(frame.file.endswith(_FORK_SERVER) for frame in thread.stack[-2:])


def is_gloo_loop(thread: Thread, process: Process) -> bool:
    return thread.name == _GLOO_LOOP and process.is_torchs(thread.id)


def threads_aside(process: Process) -> set[int]:
    """Libraries' threads; but none if a thread of the job could be waiting for their work."""
    main, *others = process.threads
    of_the_job = [
        main,
        *(thread for thread in others if any(_is_job_code(f, main.stack) for f in thread.stack)),
    ]
    if not all(waits_for_a_peer(thread, process) for thread in of_the_job):
        return set()
    return {thread.id for thread in others if _is_of_a_library(thread.stack, main.stack)}


def waits_for_a_peer(thread: Thread, process: Process) -> bool:
    if not thread.stack or process.backend is None:
        return False
    innermost = thread.stack[-1]
    return innermost.in_torch or (not innermost.in_library and ".wait(" in innermost.source)


def _is_job_code(frame: Frame, main: Stack) -> bool:
    """The job may itself be an installed package: then the main thread is in it too."""
    package = _PACKAGE.search(frame.file)
    return not frame.in_library and (not package or any(f"{package[0]}/" in each.file for each in main))


def _is_of_a_library(stack: Stack, main: Stack) -> bool:
    """Not of the standard library alone, whose threads call the job back; nor of torch.distributed."""
    if any(_is_job_code(frame, main) or "/torch/distributed/" in frame.file for frame in stack):
        return False
    return any(_PACKAGE.search(frame.file) for frame in stack)
