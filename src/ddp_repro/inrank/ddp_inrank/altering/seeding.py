"""Makes an unseeded job repeatable. Each process gets another seed, so the ranks differ as they would anyway.

A seed that the job sets comes later, and so wins.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any
from zlib import crc32

from .. import LAUNCH_INDEX, SEED
from ..observing.imports import Finder, when_imported
from ..observing.standins import Call, Steps, observe

_PLACE = (SEED, LAUNCH_INDEX, "RANK", "LOCAL_RANK")
_seed = _forks = _children = 0
_is_loading = False


def install() -> None:
    global _seed
    _seed = crc32(repr([os.environ.get(name) for name in _PLACE]).encode())
    os.register_at_fork(before=_count_fork, after_in_child=_change_in_fork)
    sys.meta_path.insert(0, Finder(lambda name: not _is_loading, _note_library))
    when_imported("random", _seed_random)
    when_imported("numpy.random", _seed_numpy)
    when_imported("torch", lambda torch: torch.manual_seed(_seed))
    when_imported("multiprocessing.process", lambda module: observe(module.BaseProcess, "start", _tell_child))


def _count_fork() -> None:
    global _forks
    _forks += 1


def _change_in_fork() -> None:
    global _seed
    _seed = crc32(str(_forks).encode(), _seed)


def _seed_random(random: Any) -> None:
    random.seed(_seed)
    os.register_at_fork(after_in_child=lambda: random.seed(_seed))  # after its own, which takes a random seed


def _note_library(name: str, spec: ModuleSpec) -> None:
    if type(spec.loader) is SourceFileLoader and "-packages/" in (spec.origin or ""):
        observe(spec.loader, "exec_module", _undo_draws)


def _undo_draws(call: Call) -> Steps:
    """Libraries such as rich draw from `random` as they load, and each release may draw otherwise."""
    global _is_loading
    random = sys.modules.get("random")
    if random and random.getstate() != random.Random(_seed).getstate():  # the job has used or seeded it
        return
    _is_loading = True
    yield
    _is_loading = False
    sys.modules["random"].seed(_seed)


def _seed_numpy(numpy_random: Any) -> None:
    from random import Random

    numpy_random.seed(_seed)
    entropy = Random(_seed)
    os.register_at_fork(after_in_child=lambda: entropy.seed(_seed))
    numpy_random.bit_generator.randbits = entropy.getrandbits  # for default_rng()


def _tell_child(call: Call) -> Steps:
    global _children
    own, _children = os.environ[SEED], _children + 1
    os.environ[SEED] = f"{_seed}.{_children}"
    yield
    os.environ[SEED] = own
