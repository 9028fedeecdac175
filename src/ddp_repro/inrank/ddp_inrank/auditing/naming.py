"""Gives an optimizer's parameters their names, and says what each is to DDP."""

from __future__ import annotations

from collections import Counter
from typing import Any, Sequence

from . import modules, replicas

_MOST_SEARCHES = 4
_searches = 0


def describe(parameters: Sequence[Any]) -> tuple[list[list[object]], list[Any]]:
    """The name, role, replica and size of each, and the outermost modules that hold them."""
    global _searches
    ids = set(map(id, parameters))
    found: dict[int, tuple[str, str, int | None]] = {}
    roots = {}
    for ddp, replica in list(replicas.known.items()):
        root = modules.unwrapped(ddp.module)
        for name, each in modules.named_parameters(root):
            if id(each) in ids:
                found[id(each)] = name, replica.role_of(ddp, name, each), replica.number
                roots[id(root)] = root
    if len(found) < len(ids) and _searches < _MOST_SEARCHES:  # a search goes through every object
        _searches += 1
        for root in modules.roots_holding(ids - found.keys()):
            roots[id(root)] = root
            for name, each in modules.named_parameters(root):
                found.setdefault(id(each), (name, "outside", None))
    times: Counter[str] = Counter()
    described: list[list[object]] = []
    for place, each in enumerate(parameters, 1):
        name, role, number = found.get(id(each), (f"parameter {place}", "outside", None))
        times[name] += 1
        name += f" #{times[name]}" if times[name] > 1 else ""
        described.append([name, "sharded" if hasattr(each, "_local_tensor") else role, number, each.numel()])
    return described, list(roots.values())
