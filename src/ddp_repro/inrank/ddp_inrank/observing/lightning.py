"""Finds Lightning's words for a collective: the metric that it syncs, and the hook that it is in."""

from __future__ import annotations

from types import FrameType
from typing import Any

from .. import TRAINER_PACKAGES
from . import journal
from .events import text
from .imports import when_imported
from .standins import Call, callers, observe

_HOOK_CALLERS = ("_call_callback_hooks", "_call_lightning_module_hook", "_call_lightning_datamodule_hook")
syncing_code: dict[int, object] = {}
"""The methods in which a logged value is synced, by the id of their code."""


def install() -> None:
    for package in TRAINER_PACKAGES:
        when_imported(f"{package}.trainer.connectors.logger_connector.result", _observe_results)


def _observe_results(results: Any) -> None:
    metric = results._ResultMetric
    observe(metric, "__init__", _note_first_log)
    for method in (metric.update, metric.compute):
        syncing_code[id(method.__code__)] = method.__code__


def _note_first_log(call: Call) -> None:
    """A value may be synced at the epoch's end, far from the `self.log` that asked for it."""
    book, metric = journal.current(), _name(call.given(1, "metadata"))
    if book and not book.is_crowded and metric not in book.entries:
        book.add_entry(metric, {"kind": "log", "metric": metric}, journal.as_json(callers()))


def metric_in(frame: FrameType) -> tuple[str, str]:
    return _name(frame.f_locals["self"].meta)


def _name(metadata: Any) -> tuple[str, str]:
    """Its name, and the hook that logs it."""
    return text(str(metadata.name)), metadata.fx


def hook_in(frames: list[FrameType]) -> str | None:
    """Such as `ModelCheckpoint.on_train_epoch_end`. The innermost frame is first."""
    for frame in frames:
        if frame.f_code.co_name == "_call_strategy_hook":  # it passes `training_step` and the like on
            hook = str(frame.f_locals.get("hook_name"))
            return hook if hook.endswith("_step") else None
        if frame.f_code.co_name in _HOOK_CALLERS:
            names = frame.f_locals
            owner = getattr(names.get("fn"), "__self__", names.get("callback", names.get("pl_module")))
            return text(f"{type(owner).__name__}.{names.get('hook_name')}")
    return None
