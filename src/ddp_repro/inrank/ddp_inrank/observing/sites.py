"""Describes where a collective was called from, once for each such place."""

from __future__ import annotations

import sys
from _thread import get_ident
from itertools import islice
from types import FrameType
from typing import Any, Callable, Sequence

from . import lightning, loops, signals
from .channels import Channel
from .events import describe_frames, frames_of, text
from .journal import STEPS, Journal, as_json
from .standins import callers

_DEEPEST = 120

listeners: list[Callable[[str, Sequence[Any], Sequence[FrameType]], None]] = []
"""Each gets the operation, the tensors and the frames of the first call at a site that syncs no metric."""


def site_of(book: Journal, frame: FrameType | None, op: str, channel: Channel, tensors: Sequence[Any]) -> int:
    """The number of its entry. This runs for every call, so it only collects what tells sites apart."""
    places: list[int] = []
    innermost, metric, label = frame, None, None
    syncing, looping = lightning.syncing_code, loops.variables
    for _ in range(_DEEPEST):
        if frame is None:
            break
        code = id(frame.f_code)
        places += code, frame.f_lasti
        if code in syncing:
            metric = lightning.metric_in(frame)
        elif code in looping:
            label = label or loops.label_in(frame)
        frame = frame.f_back
    dtype = tensors[0].dtype if tensors else None
    handled, is_in_handler = sys.exc_info()[0], signals.is_in_handler()
    key: tuple[Any, ...] = (op, channel.name, dtype, metric, label, handled, is_in_handler, tuple(places))
    if (known := book.entries.get(key)) is not None:
        return known
    if channel.name not in book.entries:
        book.add_entry(channel.name, {"kind": "channel", **channel._asdict()})
    fields = {
        "kind": "site",
        "op": op,
        "name": channel.name,
        "dtype": str(dtype or "").replace("torch.", ""),
        "first_step": book.counters[STEPS],
    }
    if book.is_crowded:
        return book.entries.get(key[:3]) or book.add_entry(key[:3], fields)
    frames = list(islice(callers(), _DEEPEST))
    if listeners and loops.learn(frames):
        return site_of(book, innermost, op, channel, tensors)
    for listener in () if metric else listeners:
        listener(op, tensors, frames)
    details = {
        "thread": _thread_name(),
        "hook": lightning.hook_in(frames),
        "metric": metric,
        "label": label,
        "in_signal_handler": is_in_handler,
        "handling": _handled_error(),
    }
    return book.add_entry(key, {**fields, **details}, as_json(frames))


def _thread_name() -> str | None:
    """None for the main thread, and for the native ones that run a backward pass on its behalf."""
    threading = sys.modules["threading"]
    thread = threading._active.get(get_ident())
    if thread in (None, threading.main_thread()) or isinstance(thread, threading._DummyThread):
        return None
    return text(thread.name)


def _handled_error() -> dict[str, object] | None:
    """The type of the exception in whose `except` or `finally` the call is, and where that was raised."""
    error, trace = sys.exc_info()[1:]
    if not isinstance(error, Exception) or isinstance(error, StopIteration) or trace is None:
        return None
    frames = frames_of(trace)[-_DEEPEST:]
    return {"type": type(error).__name__, "message": "", "stack": describe_frames(frames)}
