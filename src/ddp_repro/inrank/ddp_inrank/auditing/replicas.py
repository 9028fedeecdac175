"""Records each DistributedDataParallel: its ranks, what it keeps in step, and what goes into it."""

from __future__ import annotations

import sys
from typing import Any
from weakref import WeakKeyDictionary

from ..observing import journal
from ..observing.imports import when_imported
from ..observing.standins import Call, Steps, callers, observe
from . import content, ledger, modules

_FIRST_INPUTS = 32


class Replica:
    def __init__(self, number: int, ddp: Any) -> None:
        self.number = number
        self.is_averaged = {id(each): each.requires_grad for _, each in modules.named_parameters(ddp.module)}
        self.forwards = 0
        self.synced_forwards = 0

    def role_of(self, ddp: Any, name: str, parameter: Any) -> str:
        ignored = (f".{each}" for each in getattr(ddp, "parameters_to_ignore", ()))
        hooks = [getattr(hook, "__name__", "") for hook, _ in getattr(ddp, "_comm_hooks", ())]
        is_local = any("local" in hook.lower() or "noop" in hook for hook in hooks)
        if is_local or any(each.endswith(f".{name}") for each in ignored):
            return "local"
        return {True: "averaged", False: "frozen", None: "added"}[self.is_averaged.get(id(parameter))]


known: WeakKeyDictionary[Any, Replica] = WeakKeyDictionary()
_made = 0


def install() -> None:
    when_imported("torch.nn.parallel.distributed", _observe)


def start_in_fork() -> None:
    global _made
    known.clear()
    _made = 0


def _observe(module: Any) -> None:
    observe(module.DistributedDataParallel, "__init__", _note_wrapping)
    observe(module.DistributedDataParallel, "forward", _note_forward)


def _note_wrapping(call: Call) -> Steps:
    global _made
    ddp, result = call.args[0], (yield)
    if ledger.is_on and result.error is None:
        with ledger.recording():
            members = sorted(
                sys.modules["torch.distributed.distributed_c10d"]._pg_group_ranks[ddp.process_group]
            )
            ledger.write("replica", journal.as_json(callers()), number=_made, members=members)
            known[ddp] = Replica(_made, ddp)
            _made += 1


def _note_forward(call: Call) -> None:
    ddp = call.args[0]
    replica = known.get(ddp)
    if replica is None or not sys.modules["torch"].is_grad_enabled():
        return
    replica.forwards += 1
    replica.synced_forwards += bool(ddp.require_backward_grad_sync)
    if replica.forwards <= _FIRST_INPUTS or ledger.is_power_of_two(replica.forwards):
        with ledger.recording():
            arrays = list(filter(content.is_array, content.leaves([call.args[1:], call.kwargs])))
            ledger.write(
                "input",
                journal.as_json(callers()) if replica.forwards == 1 else "",
                number=replica.number,
                at=replica.forwards,
                content=content.digest(arrays),
                size=max(filter(None, map(content.length_of, arrays)), default=0),
            )
