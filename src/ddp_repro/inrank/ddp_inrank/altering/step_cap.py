"""Ends each epoch, or a loop that has none, after a number of optimizer steps.

Every rank counts its own steps, so they all stop at the same one without a word between them.
"""

from __future__ import annotations

from functools import partial, wraps
from opcode import opname
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from .. import TRAINER_PACKAGES
from ..observing import ending, training
from ..observing.events import emit
from ..observing.imports import when_imported
from ..observing.standins import Call, Steps, callers, observe

_IS_GENERATOR = 0x20


class LoopEnded(SystemExit):
    """Nothing else can end a loop that has no epochs."""


class _Cap:
    def __init__(self, most: int) -> None:
        self.most = most
        self.steps = 0
        self.has_trainer = False
        """A trainer ends its own epochs, so loaders and optimizers are then left alone."""
        self.steps_outside_epochs = 0
        self.epochs: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        """The step at which each began, by its loader's iterator or its trainer."""
        self.last_told_to_stop: FrameType | None = None


def install(most: int) -> None:
    cap = _Cap(most)
    training.on_step(partial(_before_step, cap), before=True)
    when_imported(training.LOADERS, partial(_cap_loaders, cap))
    when_imported("transformers.trainer_callback", partial(_cap_hugging_face, cap))
    for package in TRAINER_PACKAGES:
        for module in ("loops.training_epoch_loop", "loops.epoch.training_epoch_loop"):
            when_imported(f"{package}.{module}", partial(_cap_lightning, cap))


def _before_step(cap: _Cap, optimizer: Any) -> None:
    if cap.has_trainer:
        return
    if not cap.epochs and cap.steps_outside_epochs >= cap.most:
        _end_the_loop()
    cap.steps += 1
    cap.steps_outside_epochs = 0 if cap.epochs else cap.steps_outside_epochs + 1


def _end_the_loop() -> None:
    emit("cut_short", to_the_end=False)
    ending.note_exit_code(0)
    raise LoopEnded(0)


def _cap_loaders(cap: _Cap, module: Any) -> None:
    fetch = module._BaseDataLoaderIter.__next__

    @wraps(fetch)
    def __next__(iterator: Any) -> Any:
        try:
            batch = fetch(iterator)  # first, so that an epoch which ends by itself does not count as cut
        except StopIteration:
            cap.epochs.pop(iterator, None)
            raise
        caller = next(callers())
        if cap.has_trainer or not _can_be_stopped(caller):
            return batch
        if iterator._num_yielded == 1:
            if caller is cap.last_told_to_stop:  # a generator that starts its loader again and again
                _end_the_loop()
            cap.epochs[iterator] = cap.steps
        if cap.steps - cap.epochs.get(iterator, cap.steps) < cap.most:
            return batch
        del cap.epochs[iterator]
        cap.last_told_to_stop = caller if caller.f_code.co_flags & _IS_GENERATOR else None
        emit("cut_short", to_the_end=True)
        raise StopIteration

    module._BaseDataLoaderIter.__next__ = __next__


def _can_be_stopped(caller: FrameType) -> bool:
    """A `for` loop and a library expect a loader to end. A bare `next` in the job may not."""
    code = caller.f_code
    is_loop = opname[code.co_code[caller.f_lasti]] in ("FOR_ITER", "SEND", "YIELD_FROM", "LOAD_CONST")
    return is_loop or "-packages/" in code.co_filename


def _cap_lightning(cap: _Cap, module: Any) -> None:
    """The epoch is told that its last batch has come, so its schedules stay those of the whole job."""
    loop_class = getattr(module, "_TrainingEpochLoop", None) or module.TrainingEpochLoop
    cut: set[int] = set()

    def note_start(call: Call) -> None:
        loop = call.args[0]
        cap.has_trainer, cap.epochs[loop] = True, loop.global_step
        cut.discard(id(loop))

    def end_if_due(call: Call) -> Steps:
        loop, result = call.args[0], (yield)
        if not result.value and loop.global_step - cap.epochs[loop] >= cap.most:
            result.value = loop.batch_progress.is_last_batch = True
            cut.add(id(loop))
            fit_loop = loop.trainer.fit_loop
            if fit_loop.max_epochs in (None, -1):  # it counts steps, and so would run just as long
                fit_loop.max_epochs = loop.trainer.current_epoch + 1
            emit("cut_short", to_the_end=True)

    def validate_if_cut(call: Call) -> Steps:
        loop, result = call.args[0], (yield)
        if id(loop) in cut:
            result.value = loop._should_check_val_epoch()

    observe(loop_class, "reset", note_start)
    observe(loop_class, "_num_ready_batches_reached", end_if_due)
    observe(loop_class, "_should_check_val_fx", validate_if_cut)


def _cap_hugging_face(cap: _Cap, module: Any) -> None:
    def note_start(call: Call) -> None:
        cap.has_trainer, cap.epochs[call.args[0]] = True, call.given(2, "state").global_step

    def end_if_due(call: Call) -> Steps:
        control, args, state = (yield).value, call.given(1, "args"), call.given(2, "state")
        is_over = control.should_training_stop or state.epoch % 1 == 0
        if not is_over and state.global_step - cap.epochs[call.args[0]] >= cap.most:
            control.should_epoch_stop = True
            control.should_training_stop = args.max_steps > 0  # it counts steps, not epochs
            emit("cut_short", to_the_end=True)

    observe(module.CallbackHandler, "on_epoch_begin", note_start)
    observe(module.CallbackHandler, "on_step_end", end_if_due)
