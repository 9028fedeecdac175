"""Records how many ranks Lightning was asked for, as it joins them."""

from __future__ import annotations

from typing import Any

from ..observing import journal
from ..observing.imports import when_imported
from ..observing.standins import Call, callers, observe
from . import ledger

_JOINING = ("setup_distributed", "_setup_distributed")


def install() -> None:
    when_imported("torch.distributed.distributed_c10d", _observe)


def _observe(c10d: Any) -> None:
    observe(c10d, "init_process_group", _note_request)


def _note_request(call: Call) -> None:
    frames = list(callers()) if ledger.is_on else []
    for frame in frames:
        if frame.f_code.co_name in _JOINING and "lightning" in frame.f_globals["__name__"]:
            strategy = frame.f_locals["self"]
            ledger.write(
                "layout",
                journal.as_json(frames),
                name=type(strategy.cluster_environment).__name__,
                devices=len(strategy.parallel_devices),
                nodes=strategy.num_nodes,
            )
            return
