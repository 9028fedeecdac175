"""Switches observing on. A warm server installs the hooks once, and each of its ranks starts them."""

import os

from .. import NEW_RANK, SHARED_GPU
from ..starting import shared_gpu
from . import bytecode, children, ending, events, groups, output, scratch, store, threads


def install() -> None:
    bytecode.install()
    children.install()
    ending.install()
    groups.install()
    scratch.install()
    store.install()


def start() -> None:
    events.open_run()
    events.emit("started", listener=threads.listen())
    os.register_at_fork(after_in_child=_start_in_fork)
    if os.environ.pop(NEW_RANK, None):
        output.take_own_output()
    if SHARED_GPU in os.environ:
        shared_gpu.install()


def _start_in_fork() -> None:
    events.emit("started", listener=threads.listen(), forked_from=os.getppid())
