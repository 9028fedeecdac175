"""Records the state of each random generator that the first batch of a pass draws from, in each worker."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import Any, Iterator, Optional, Tuple
from weakref import WeakSet

from ..observing.events import text
from ..observing.imports import when_imported
from ..observing.standins import Call, Steps, callers, observe
from . import ledger
from .content import attributes, digest, is_a

_DEEPEST, _WIDEST = 4, 32
_SEED_BYTES = 8
_State = Tuple[int, Optional[int]]
"""A hash, and the seed where that is known."""
_used_fetchers: WeakSet[Any] = WeakSet()


def install() -> None:
    when_imported("torch.utils.data._utils.fetch", _observe)


def _observe(module: Any) -> None:
    for fetcher in (module._MapDatasetFetcher, module._IterableDatasetFetcher):
        observe(fetcher, "fetch", _note_first_fetch)


def _note_first_fetch(call: Call) -> Steps:
    fetcher = call.args[0]
    if not ledger.is_on or fetcher in _used_fetchers:
        return
    _used_fetchers.add(fetcher)
    with ledger.recording():
        generators = {**dict(_own_generators("dataset", fetcher.dataset)), **_global_generators()}
        before = {name: _state(generator) for name, generator in generators.items()}
    yield
    with ledger.recording():
        _note_draws(before, {name: _state(generator) for name, generator in generators.items()})


def _note_draws(before: dict[str, _State], after: dict[str, _State]) -> None:
    draws = {
        # Only torch tells whether it was seeded afresh for a sample. The others must also end alike.
        name: state if seed is not None else digest([state, after[name][0]])
        for name, (state, seed) in before.items()
        if state != after[name][0] and seed == after[name][1]
    }
    if not draws:
        return
    if worker := sys.modules["torch"].utils.data.get_worker_info():
        rank = sys.modules["multiprocessing.process"].parent_process().pid
        ledger.write_for(rank, "draws", seed=worker.seed - worker.id, worker=worker.id, draws=draws)
    else:
        ledger.write_for(os.getpid(), "draws", seed=next(callers()).f_locals["self"]._base_seed, draws=draws)


def _global_generators() -> dict[str, Any]:
    found = {
        "torch": sys.modules["torch"].default_generator,
        "numpy.random": getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None),
        "random": getattr(sys.modules.get("random"), "_inst", None),
    }
    return {name: generator for name, generator in found.items() if generator is not None}


def _own_generators(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    kinds = ("torch", "Generator"), ("numpy.random", "Generator"), ("numpy.random", "RandomState")
    if any(is_a(value, *kind) for kind in kinds) or type(value) is vars(sys.modules["random"]).get("Random"):
        yield text(name), value
    elif depth < _DEEPEST and type(value) in (list, tuple) and len(value) <= _WIDEST:
        for place, each in enumerate(value):
            yield from _own_generators(f"{name}[{place}]", each, depth + 1)
    elif depth < _DEEPEST and not issubclass(type(value), (ModuleType, type)):
        for attribute, each in list(attributes(value).items())[:_WIDEST]:
            yield from _own_generators(f"{name}.{attribute}", each, depth + 1)


def _state(generator: Any) -> _State:
    if is_a(generator, "torch", "Generator"):
        # The state begins with the whole seed, of which the generator uses only a half.
        return digest(generator.get_state()[_SEED_BYTES:]), generator.initial_seed()
    if is_a(generator, "numpy.random", "Generator"):
        return digest(generator.bit_generator.state), None
    if is_a(generator, "numpy.random", "RandomState"):
        return digest(generator.get_state(legacy=False)), None
    return digest(hash(generator.getstate()[1])), None
