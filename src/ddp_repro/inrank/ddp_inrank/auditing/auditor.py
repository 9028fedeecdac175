"""Switches auditing on. A warm server installs once, and each rank that is audited starts."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any

from ..observing import compiler, training
from . import exchanges, layout, ledger, passes, randomness, replicas, steps


@lru_cache(maxsize=None)
def install() -> None:
    for hooks in (exchanges, layout, passes, randomness, replicas, steps):
        hooks.install()
    training.on_step(steps.before_step, before=True)
    training.on_step(_after_step, before=False)
    compiler.hide(globals(), *map(vars, (ledger, passes, randomness, replicas, steps)))


def start(in_detail: bool) -> None:
    install()
    ledger.start(in_detail)
    os.register_at_fork(after_in_child=_start_in_fork)
    if in_detail:
        from . import messages

        messages.install()
        compiler.hide(vars(messages))


def _after_step(optimizer: Any) -> None:
    passes.note_step(steps.after_step(optimizer))


def _start_in_fork() -> None:
    for part in (exchanges, ledger, passes, replicas, steps):
        part.start_in_fork()
