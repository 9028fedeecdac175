"""Counts a process's optimizer steps, and the batches that its DataLoaders give."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, Callable
from weakref import WeakKeyDictionary

from . import compiler, journal, standins
from .imports import when_imported
from .standins import Call, Steps, callers, observe

LOADERS = "torch.utils.data.dataloader"


class _Loader:
    def __init__(self, made_at: str) -> None:
        self.made_at = made_at
        """Its stack as JSON, by which it is also known."""
        self.length: int | None = None


_loaders: WeakKeyDictionary[Any, _Loader] = WeakKeyDictionary()
"""For each DataLoader, and for each of its iterators."""
_actions: dict[bool, list[Callable[[Any], None]]] = {True: [], False: []}
"""Those before a step, and those after it. They run in this order."""


def install() -> None:
    on_step(_note_step, before=False)
    when_imported(LOADERS, _observe_loaders)
    compiler.hide(globals())


def on_step(action: Callable[[Any], None], before: bool) -> None:
    """The action gets the optimizer. One that steps inside another's step, as ZeRO's does, does not count."""
    actions = _actions[before]
    actions.append(action)
    if len(actions) > 1:
        return

    def act(wrapper: FrameType, optimizer: Any) -> None:
        frame = wrapper.f_back
        while frame and frame.f_code is not wrapper.f_code:
            frame = frame.f_back
        for each in () if frame else actions:
            each(optimizer)

    def add_hook(optimizer: Any) -> None:
        def hook(stepping: Any, *arguments: object) -> None:
            if not standins.is_being_traced():  # or the hook would become part of a compiled step
                act(sys._getframe(1), stepping)

        getattr(optimizer, f"register_optimizer_step_{'pre' if before else 'post'}_hook")(hook)

    def note_scope(call: Call) -> None:
        if call.args[0].name.startswith("Optimizer.step#"):
            wrapper = next(callers())
            act(wrapper, wrapper.f_locals["obj"])

    def hook_into(torch: Any) -> None:
        optimizer = sys.modules.get("torch.optim.optimizer")
        if hasattr(optimizer, "register_optimizer_step_post_hook"):
            add_hook(optimizer)
        else:  # before torch 2.0, a step shows only in the profiler's scope around it
            observe(
                torch.autograd.profiler.record_function, "__enter__" if before else "__exit__", note_scope
            )

    when_imported("torch", hook_into)


def _note_step(optimizer: Any) -> None:
    if book := journal.current():
        book.counters[journal.STEPS] += 1


def loader_of(iterator: Any) -> _Loader:
    return _loaders[iterator]


def _observe_loaders(module: Any) -> None:
    observe(module.DataLoader, "__init__", _note_loader)
    observe(module.DataLoader, "__len__", _note_length)
    observe(module._BaseDataLoaderIter, "__init__", _note_iterator)
    observe(module._BaseDataLoaderIter, "__next__", _note_batch)


def _note_loader(call: Call) -> None:
    """Lightning and accelerate rebuild a loader around its dataset. The user knows only the first."""
    dataset, frames = call.given(1, "dataset"), list(callers())
    originals = (known for loader, known in list(_loaders.items()) if vars(loader).get("dataset") is dataset)
    original = next(originals, None) if "-packages/" in frames[0].f_code.co_filename else None
    _loaders[call.args[0]] = _Loader(original.made_at if original else journal.as_json(frames))


def _note_length(call: Call) -> Steps:
    """Only what the job asks: `len` runs its code, and changes what the loader warns of."""
    _loaders[call.args[0]].length = (yield).value


def _note_iterator(call: Call) -> None:
    _loaders[call.args[0]] = _loaders.setdefault(call.given(1, "loader"), _Loader(""))


def _note_batch(call: Call) -> Steps:
    error = (yield).error
    book, iterator = journal.current(), call.args[0]
    if book is None or not (error is None or isinstance(error, StopIteration)):
        return
    if error is None:
        book.counters[journal.BATCHES] += 1
    book.loader, book.batch, loader = journal.NO_ENTRY, iterator._num_yielded, _loaders[iterator]
    if loader.made_at not in book.entries and not book.is_crowded:
        book.add_entry(loader.made_at, {"kind": "loader"}, loader.made_at)
    book.loader = book.entries[loader.made_at]
    length = book.batch if error else loader.length
    if length is not None:
        book.counters[journal.OF_ENTRIES + book.loader] = length + 1
