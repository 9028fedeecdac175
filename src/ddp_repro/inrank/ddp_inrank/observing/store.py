"""Observes the rendezvous, keeps its server on loopback, and spares its clients a second of back-off."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from typing import Any

from .events import emit
from .groups import creating_group
from .imports import when_imported

_LOOPBACK_NAMES = ("127.0.0.1", "localhost")
_PARAMETERS = ("host_name", "port", "world_size", "is_master", "timeout")
_LONGEST_POLL = 1.0


def install() -> None:
    when_imported("torch.distributed.rendezvous", _observe)
    when_imported("torch.distributed.elastic.rendezvous.static_tcp_rendezvous", _observe)


def _observe(module: Any) -> None:
    create = module.TCPStore
    takes_listener = "master_listen_fd" in (create.__init__.__doc__ or "")

    def TCPStore(*args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(_PARAMETERS, args)), **kwargs}
        try:
            host, port, world_size, is_server, timeout = (given[name] for name in _PARAMETERS)
            seconds = timeout.total_seconds()
            meeting: dict[str, object] = {
                "port": int(port),
                "world_size": int(world_size),
                "expires": time.monotonic() + seconds,
            }
        except (AttributeError, KeyError, TypeError, ValueError):  # torch has its own words for these
            return create(*args, **kwargs)
        rank = sys._getframe(1).f_locals.get("rank")
        emit("meeting", meeting={**meeting, "rank": rank if isinstance(rank, int) else None})
        try:
            with creating_group(seconds):
                if _is_confined(host) and not is_server:
                    _await_listener(port, min(_LONGEST_POLL, seconds / 20))
                elif _is_confined(host) and takes_listener:
                    with suppress(OSError):  # torch then reuses its server, or names the taken port
                        kwargs["master_listen_fd"] = _listen_on_loopback(port)
                try:
                    return create(*args, **kwargs)
                except NotImplementedError:
                    if "master_listen_fd" not in kwargs:
                        raise
                # From torch 2.4 to 2.7, only the older of the store's two servers takes a socket.
                return create(*args, **{**kwargs, "use_libuv": False})
        finally:
            emit("met")

    module.TCPStore = TCPStore


def _is_confined(host: object) -> bool:
    """On a cluster, other nodes may reach a host that calls itself localhost."""
    interfaces = {os.environ.get(f"{backend}_SOCKET_IFNAME") for backend in ("GLOO", "NCCL")}
    return host in _LOOPBACK_NAMES and interfaces == {"lo"}


def _listen_on_loopback(port: int) -> int:
    import socket

    return socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN).detach()


def _await_listener(port: int, seconds: float) -> None:
    import socket

    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.001)
