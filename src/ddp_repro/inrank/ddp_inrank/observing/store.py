"""Observes the rendezvous: each process's arrival at the store."""

from __future__ import annotations

import time
from typing import Any, NamedTuple, Sequence

from .events import emit
from .groups import creating_group
from .imports import when_imported
from .standins import Call, Steps, callers, observe

MODULES = ("torch.distributed.rendezvous", "torch.distributed.elastic.rendezvous.static_tcp_rendezvous")
_PARAMETERS = ("host_name", "port", "world_size", "is_master", "timeout")


class Store(NamedTuple):
    host: object
    port: int
    world_size: int
    is_server: bool
    timeout: float


def install() -> None:
    for name in MODULES:
        when_imported(name, lambda module: observe(module, "TCPStore", _note_arrival))


def requested(args: Sequence[Any], kwargs: dict[str, Any]) -> Store | None:
    given = {**dict(zip(_PARAMETERS, args)), **kwargs}
    try:
        host, port, world_size, is_server, timeout = (given[name] for name in _PARAMETERS)
        return Store(host, int(port), int(world_size), is_server, timeout.total_seconds())
    except (AttributeError, KeyError, TypeError, ValueError):  # torch has its own words for these
        return None


def _note_arrival(call: Call) -> Steps:
    if store := requested(call.args, call.kwargs):
        rank, expires = next(callers()).f_locals.get("rank"), time.monotonic() + store.timeout
        arrival = {"port": store.port, "world_size": store.world_size, "expires": expires}
        emit("rendezvous", arrival={**arrival, "rank": rank if isinstance(rank, int) else None})
        with creating_group(store.timeout):
            yield
        emit("rendezvous_over")
