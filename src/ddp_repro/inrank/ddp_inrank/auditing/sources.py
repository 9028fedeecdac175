"""Describes where a pass gets its samples: its samplers and its dataset."""

from __future__ import annotations

import os
import sys
from operator import index
from types import CodeType
from typing import Any, Iterator, Sequence
from zlib import crc32

from ..observing.events import describe_code, text
from .content import attributes, digest, is_a, is_array, length_of

_DATA = "torch.utils.data"
_LIBRARIES = ("torch.", "lightning.", "lightning_fabric.", "lightning_lite.", "pytorch_lightning.")
_SHUFFLING = {"shuffle", "randperm", "permutation"}
_SWITCHES = (bool, int, type(None))
_LONGEST_CHAIN, _LOOKED_AT = 8, 16


def samplers_in(sampler: Any) -> list[dict[str, object]]:
    """The outermost first."""
    found: list[dict[str, object]] = []
    while sampler is not None and len(found) < _LONGEST_CHAIN:
        own = attributes(sampler)
        if type(sampler) is not sys.modules[_DATA].BatchSampler:
            found.append(describe_sampler(sampler))
        wrapped = attributes(own.get("dataset")).get("_sampler")  # by Lightning
        inner = (wrapped, own.get("batch_sampler"), own.get("sampler"))
        sampler = next((each for each in inner if each is not None), None)
    return found


def describe_sampler(sampler: Any) -> dict[str, object]:
    """Or a stream, which orders its samples itself."""
    own = {"epoch": getattr(type(sampler), "epoch", None), **attributes(sampler)}
    method = getattr(type(sampler), "__iter__", None)
    code = getattr(getattr(method, "__wrapped__", method), "__code__", None)
    names = set(_names_in(code)) if code else set()
    is_standard = getattr(method, "__module__", "").startswith(_LIBRARIES)
    switches = [bool(value) for name, value in own.items() if "shuf" in name and type(value) in _SWITCHES]
    if not switches and "shuffle" in names:  # it may read `self.config.shuffle`
        switches = [False for value in own.values() if attributes(value).get("shuffle") is False]
    return {
        "name": text(type(sampler).__name__),
        "at": describe_code(code) if code else None,
        "is_standard": is_standard,
        "shuffles": all(switches) if switches else bool(names & _SHUFFLING),
        "draws": own.get("replacement") is True or own.get("_num_samples") is not None or "weights" in own,
        "epoch": _whole(own, "epoch") if (is_standard or "epoch" in names) and all(switches) else None,
        "seed": _whole(own, "seed"),
        "shards": _whole(own, "num_replicas", "world_size", "num_processes"),
        "shard": _whole(own, "rank", "global_rank", "process_index"),
    }


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


def _whole(own: dict[str, Any], *names: str) -> int | None:
    return next((value for value in map(own.get, names) if type(value) is int and abs(value) < 2**63), None)


def unwrapped(dataset: Any) -> tuple[Any, list[Any]]:
    """The dataset beneath every `Subset`, and their indices, the outermost first."""
    layers = []
    while is_a(dataset, _DATA, "Subset"):
        layers.append(dataset.indices)
        dataset = dataset.dataset
    return dataset, layers


def resolved(keys: Sequence[Any], layers: Sequence[Any]) -> list[int]:
    """Each key as a position in the innermost dataset. One that is no number becomes a hash."""
    try:
        positions = keys.tolist() if is_array(keys) else list(map(index, keys))  # type: ignore[attr-defined]
    except TypeError:
        return [crc32(ascii(key).encode()) if type(key) is str else digest(key) for key in keys]
    for layer in layers:
        positions = layer[positions].tolist() if is_array(layer) else [index(layer[at]) for at in positions]
    return list(positions)


def describe_dataset(dataset: Any) -> dict[str, object]:
    root, layers = unwrapped(dataset)
    size, own = len(root), attributes(root)
    holders = [root, *own.values(), *(own["tensors"] if is_a(root, _DATA, "TensorDataset") else ())]
    columns = [each for each in holders if _is_sequence(each) and length_of(each) == size]
    looks = [[digest(item) for item in _spread(column)] for column in columns]
    is_telling = any(len(set(look)) >= max(len(look) // 2, 4) for look in looks)
    settings = [digest(value) for value in own.values() if type(value) in (int, float, str)]
    # Equal columns may be mere names or offsets, into another folder or array on each rank.
    settings += [digest(str(value)) for value in own.values() if is_a(value, "pathlib", "PurePath")]
    others = [each for each in holders if _is_sequence(each) and length_of(each) not in (size, None)]
    settings += [digest(_spread(each)) for each in others if is_telling]
    cuts = [(size, digest(resolved(_spread(range(len(dataset))), layers)))] if layers else map(_cut, columns)
    return {
        "size": len(dataset),
        "fingerprint": digest([*looks, settings]) if is_telling else 0,
        "cut": next(filter(None, cuts), None),
    }


def _is_sequence(value: object) -> bool:
    return type(value) in (list, tuple, range) or is_array(value)


def _spread(column: Any) -> list[Any]:
    return [column[at] for at in range(0, len(column), max(len(column) // _LOOKED_AT, 1))]


def _cut(column: Any) -> tuple[int, int] | None:
    """For what is surely no random data: a hash of what it was cut from, and one of the part."""
    if is_a(column, "torch", "Tensor"):
        whole = column._base
        is_part = whole is not None and whole.numel() > column.numel() and whole.is_contiguous()
        return (digest(whole), column.storage_offset()) if is_part else None
    items = [] if is_array(column) else _spread(column)
    if items and all(type(item) is str and os.path.splitext(item)[1][1:].isalnum() for item in items):
        return 0, digest([os.path.basename(item) for item in items])
    is_counted = len(items) > 3 and all(type(item) is int for item in items) and items == sorted(set(items))
    return (0, digest(items)) if is_counted else None


def stated_length(stream: Any, as_asked: int | None) -> int | None:
    """A stream's `__len__` may read all of it, so it is called only if it just looks a number up."""
    method = getattr(type(stream), "__len__", None)
    if as_asked is not None or not hasattr(method, "__code__"):
        return as_asked
    known = {**method.__globals__, **attributes(stream)}  # type: ignore[union-attr]
    names = set(method.__code__.co_names) - {"len"}  # type: ignore[union-attr]
    is_quick = all(type(known.get(name)) is int or _is_sequence(known.get(name)) for name in names)
    return len(stream) if is_quick else None
