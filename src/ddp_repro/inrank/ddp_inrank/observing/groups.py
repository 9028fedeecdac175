"""Observes process groups: the rank's real number, its world, its timeouts and torch's own threads."""

from __future__ import annotations

import _thread
import os
import time
from contextlib import contextmanager, suppress
from typing import Any, Iterator

from .. import FAKE_GPUS
from . import ending, journal, output
from .events import emit, imported_versions
from .imports import when_imported
from .standins import Call, Steps, observe


def install() -> None:
    when_imported("torch.distributed.distributed_c10d", _observe)


def _observe(c10d: Any) -> None:
    from inspect import signature

    init, create = c10d.init_process_group, c10d.new_group

    def arguments(function: Any, call: Call) -> dict[str, Any]:
        return {**dict(zip(signature(function).parameters, call.args)), **call.kwargs}

    def note_joining(call: Call) -> Steps:
        given = arguments(init, call)
        output.take_own_output()
        ending.remember_script_frame()
        emit(
            "joining",
            rank=claimed_rank(given),
            # A job counts as one on nccl from here, also if its ranks never meet.
            backend="nccl" if "nccl" in _real(str(given.get("backend")).lower()) else None,
            is_actor="RAY_RAYLET_PID" in os.environ,
            versions=imported_versions(),
        )
        with creating_group(_seconds(given.get("timeout"))):
            result = yield
        if result.error is None:
            journal.current()  # a rank that then makes no call has a history too
            backend = _real(c10d.get_backend())
            emit("joined", rank=c10d.get_rank(), world_size=c10d.get_world_size(), backend=backend)

    def note_new_group(call: Call) -> Steps:
        with creating_group(_seconds(arguments(create, call).get("timeout"))):
            yield

    def note_leaving(call: Call) -> None:
        if call.given(0, "group") in (None, c10d.GroupMember.WORLD):
            emit("left", stack=ending.own_stack())

    observe(c10d, "init_process_group", note_joining)
    observe(c10d, "new_group", note_new_group)
    observe(c10d, "destroy_process_group", note_leaving)


def _real(backend: str) -> str:
    """On fake GPUs, gloo does the work of nccl."""
    return "gloo" if FAKE_GPUS in os.environ else backend


@contextmanager
def creating_group(timeout: float | None) -> Iterator[None]:
    """Mark this thread as waiting for its peers, and the threads born meanwhile as torch's own."""
    me, expires = _thread.get_native_id(), None if timeout is None else time.monotonic() + timeout
    emit("creating", thread=me, expires=expires, threads=_thread_ids())
    try:
        yield
    finally:
        emit("created", thread=me, threads=_thread_ids())


def _thread_ids() -> list[int]:
    with suppress(OSError):
        return list(map(int, os.listdir("/proc/self/task")))
    return []


def claimed_rank(given: dict[str, Any]) -> int | None:
    numbers = (str(given.get("rank")), os.environ.get("RANK", ""))
    return next((int(number) for number in numbers if number.isdecimal()), None)


def _seconds(timeout: Any) -> float | None:
    return timeout.total_seconds() if hasattr(timeout, "total_seconds") else None
