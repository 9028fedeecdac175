"""Observes the creation of process groups: the rank's real number, its world and its timeouts."""

from __future__ import annotations

import os
from datetime import timedelta
from functools import wraps
from typing import Any

from . import ending, output, threads
from .events import emit, imported_versions
from .imports import when_imported


def install() -> None:
    when_imported("torch.distributed.distributed_c10d", _observe)


def _observe(c10d: Any) -> None:
    from inspect import signature

    init, create = c10d.init_process_group, c10d.new_group

    def arguments(function: Any, args: Any, kwargs: Any) -> dict[str, Any]:
        return {**dict(zip(signature(function).parameters, args)), **kwargs}

    @wraps(init)
    def init_process_group(*args: Any, **kwargs: Any) -> Any:
        given = arguments(init, args, kwargs)
        output.take_own_output()
        ending.remember_script_frame()
        is_actor = "RAY_RAYLET_PID" in os.environ
        # A job counts as one on nccl from here, also if its ranks never meet.
        backend = "nccl" if "nccl" in str(given.get("backend")).lower() else None
        emit(
            "joining",
            rank=_claimed_rank(given),
            backend=backend,
            is_actor=is_actor,
            versions=imported_versions(),
        )
        with threads.creating_group(_seconds(given.get("timeout"))):
            result = init(*args, **kwargs)
        emit("joined", rank=c10d.get_rank(), world_size=c10d.get_world_size(), backend=c10d.get_backend())
        return result

    @wraps(create)
    def new_group(*args: Any, **kwargs: Any) -> Any:
        with threads.creating_group(_seconds(arguments(create, args, kwargs).get("timeout"))):
            return create(*args, **kwargs)

    c10d.init_process_group, c10d.new_group = init_process_group, new_group


def _claimed_rank(given: dict[str, Any]) -> int | None:
    numbers = (str(given.get("rank")), os.environ.get("RANK", ""))
    return next((int(number) for number in numbers if number.isdecimal()), None)


def _seconds(timeout: object) -> float | None:
    return timeout.total_seconds() if isinstance(timeout, timedelta) else None
