"""Records each pass over a DataLoader, or over a bare DistributedSampler, and whether it was trained on.

Of a dataset with indices it keeps the samples whose hash is lowest, so that every rank keeps the same ones.
Of a stream it keeps the first.
"""

from __future__ import annotations

import sys
from collections import Counter, deque
from itertools import count
from typing import Any, Iterator, Sequence
from weakref import WeakKeyDictionary, ref
from zlib import crc32

from ..observing import journal, training
from ..observing.imports import when_imported
from ..observing.standins import Call, Steps, callers, observe
from . import content, ledger, sources
from .ledger import BATCHES, IS_WHOLE, LAST_STEP, LEVEL, OPTIMIZER, OWN_STEPS, SAMPLES, SHARED_STEPS

_FULL_PASSES = 4
"""Of each loader. Later ones keep fewer samples."""
_KEPT, _KEPT_LATER = 2048, 64
_SHOWN_INDICES = 8
_MOST_DRAWN = 16


def is_kept(sample: int, level: int) -> bool:
    """True for one sample in 2**level."""
    return (sample * 0x9E3779B1 & 0xFFFFFFFF) >> (32 - level) == 0


class _Pass:
    def __init__(self, made_at: str, iterator: Any, **described: object) -> None:
        self.number = next(_numbers)
        self.tally = ledger.tally_of(self.number)
        self.iterator = None if iterator is None else ref(iterator)
        self.keys: deque[Any] = deque()
        """Those of the batches that were asked for and have not come yet: workers run ahead."""
        self.order = 0
        self.kept = 0
        _counts[made_at] += 1
        self.is_early = _counts[made_at] <= _FULL_PASSES
        self.room = _KEPT if self.is_early else _KEPT_LATER
        ledger.write("pass", made_at, number=self.number, first_step=ledger.steps_made(), **described)

    @property
    def is_open(self) -> bool:
        return self.iterator is not None and self.iterator() is not None and not self.tally[IS_WHOLE]

    def keep_lowest(self, samples: Sequence[int], batch: Any) -> None:
        level = self.tally[LEVEL]
        while (len(samples) >> level) + self.kept > self.room:
            level, self.kept = level + 1, self.kept // 2
        level = min(level, 32)
        rows = [row for row, sample in enumerate(samples) if is_kept(sample, level)]
        self.tally[LEVEL], self.kept = level, self.kept + len(rows)
        if rows:
            contents = content.row_digests(batch, len(samples), rows)
            ledger.write("samples", number=self.number, ids=[samples[row] for row in rows], contents=contents)

    def keep_first(self, batch: Any, rows: int, worker: int) -> None:
        if wanted := range(min(rows, self.room - self.kept)):
            self.kept += len(wanted)
            contents = content.row_digests(batch, rows, wanted) if rows > 1 else [content.digest(batch)]
            ledger.write("samples", number=self.number, contents=contents, worker=worker)

    def note_batch(self, samples: Sequence[int], batch: Any) -> None:
        self.order, at = crc32(repr(samples).encode(), self.order), self.tally[BATCHES] + 1
        if ledger.is_due(at) if self.is_early else ledger.is_power_of_two(at):
            ledger.write(
                "batch",
                number=self.number,
                at=at,
                step=ledger.steps_made(),
                order=self.order,
                ids=samples[:_SHOWN_INDICES],
                content=content.digest(batch),
            )

    def count(self, rows: int, may_train: bool) -> None:
        global _was_stepped
        self.tally[BATCHES] += 1
        self.tally[SAMPLES] += rows
        if may_train:
            _drawn[:] = [] if _was_stepped else [each for each in _drawn[-_MOST_DRAWN:] if each is not self]
            _drawn.append(self)
            _was_stepped = False


_passes: WeakKeyDictionary[Any, _Pass | None] = WeakKeyDictionary()
"""By iterator. None for one whose record has a gap."""
_numbers: Iterator[int] = count()
_counts: Counter[str] = Counter()
_drawn: list[_Pass] = []
"""Those that gave the batches for the next step, or for the last."""
_was_stepped = False


def install() -> None:
    when_imported(training.LOADERS, _observe_loaders)
    when_imported("torch.utils.data.distributed", _observe_sampler)


def start_in_fork() -> None:
    global _numbers
    _numbers = count()
    for known in (_passes, _counts, _drawn):
        known.clear()


def note_step(optimizer: int) -> None:
    """A validation between a batch and its step has ended by now, and the pass that trains mostly has not."""
    global _was_stepped
    _was_stepped = True
    feeding = [each for each in _drawn if each.is_open or each.tally[OWN_STEPS] or each.tally[SHARED_STEPS]]
    feeding = feeding or _drawn[-1:]
    for each in feeding:
        each.tally[OWN_STEPS if len(feeding) == 1 else SHARED_STEPS] += 1
        each.tally[LAST_STEP], each.tally[OPTIMIZER] = ledger.steps_made(), optimizer


def _observe_loaders(module: Any) -> None:
    iterator = module._BaseDataLoaderIter
    observe(iterator, "_reset", lambda call: _forget(call.args[0]))
    observe(iterator, "_next_index", _note_keys)
    observe(iterator, "__next__", _note_batch)


def _forget(iterator: Any) -> None:
    _passes.pop(iterator, None)


def _is_stream(iterator: Any) -> bool:
    return content.is_a(iterator._dataset, "torch.utils.data", "IterableDataset")


def _note_keys(call: Call) -> Steps:
    iterator, result = call.args[0], (yield)
    if not ledger.is_on or result.error:
        return
    if iterator not in _passes:
        _passes[iterator] = None
        with ledger.recording():
            _passes[iterator] = _begin(iterator)
    if (current := _passes[iterator]) and not _is_stream(iterator):
        # A sampler may fill the same list again.
        current.keys.append(list(result.value) if type(result.value) is list else result.value)


def _begin(iterator: Any) -> _Pass:
    dataset, loader = iterator._dataset, training.loader_of(iterator)
    described: dict[str, object]
    if _is_stream(iterator):
        size = sources.stated_length(dataset, iterator._IterableDataset_len_called)
        described = {"size": size, "samplers": [sources.describe_sampler(dataset)], "is_stream": True}
    else:
        samplers = sources.samplers_in(iterator._index_sampler)
        described = {**sources.describe_dataset(dataset), "samplers": samplers}
    return _Pass(
        loader.made_at or journal.as_json(callers()),
        iterator,
        **described,
        workers=iterator._num_workers,
        seed=iterator._base_seed,
    )


def _note_batch(call: Call) -> Steps:
    if not ledger.is_on:
        return
    iterator = call.args[0]
    tasks = dict(vars(iterator).get("_task_info", ()))  # it forgets who made a batch as it gives it
    result = yield
    if not (current := _passes.get(iterator)):
        return
    if isinstance(result.error, StopIteration):
        current.tally[IS_WHOLE] = 1
        return
    _passes[iterator] = None
    if result.error is None:
        with ledger.recording():
            worker = tasks.get(vars(iterator).get("_rcvd_idx", 0) - 1, [0])[0]
            _add_batch(current, iterator, result.value, worker)
            _passes[iterator] = current


def _add_batch(current: _Pass, iterator: Any, batch: Any, worker: int) -> None:
    may_train = sys.modules["torch"].is_grad_enabled()
    if _is_stream(iterator):
        lengths = map(content.length_of, content.leaves(batch)) if iterator._auto_collation else ()
        samples, rows = [], next(filter(None, lengths), 1)
        if may_train:
            current.keep_first(batch, rows, worker)
    else:
        keys = current.keys.popleft()
        is_batch = iterator._auto_collation or type(keys) is list
        samples = sources.resolved(keys if is_batch else [keys], sources.unwrapped(iterator._dataset)[1])
        rows = len(samples)
        if may_train:
            matched = batch if is_batch else [[content.digest(batch)]]
            current.keep_lowest(samples, matched if vars(iterator).get("_in_order", True) else None)
        if current.tally[BATCHES] + 1 == training.loader_of(iterator).length:  # Lightning asks no further
            current.tally[IS_WHOLE] = 1
    if ledger.in_detail:
        current.note_batch(samples, batch)
    current.count(rows, may_train)


def _observe_sampler(module: Any) -> None:
    observe(module.DistributedSampler, "__iter__", _note_bare_sampler)


def _note_bare_sampler(call: Call) -> Steps:
    sampler, result = call.args[0], (yield)
    if not ledger.is_on or type(result.value) is not type(iter([])):
        return
    frames = list(callers())
    if any(frame.f_globals.get("__name__") == training.LOADERS for frame in frames):
        return
    with ledger.recording():
        if frames[0].f_code.co_name != "__iter__":  # or another sampler makes something else of it
            samples: Any = result.value.__reduce__()[1][0]  # the iterator's list, which stays unread
            described = sources.describe_sampler(sampler)
            current = _Pass(journal.as_json(frames), None, size=len(sampler.dataset), samplers=[described])
            current.keep_lowest(samples, None)
            if ledger.in_detail:
                current.note_batch(samples[:_KEPT], None)
            current.count(len(samples), sys.modules["torch"].is_grad_enabled())
            current.tally[IS_WHOLE] = 1
