"""Keeps the server of a rendezvous on loopback, and spares its clients a second of back-off."""

import os
import time
from contextlib import suppress
from typing import Any

from ..observing.imports import when_imported
from ..observing.store import MODULES, requested

_LONGEST_POLL = 1.0


def install() -> None:
    for name in MODULES:
        when_imported(name, _alter)


def _alter(module: Any) -> None:
    create = module.TCPStore
    takes_listener = "master_listen_fd" in (create.__init__.__doc__ or "")

    def TCPStore(*args: Any, **kwargs: Any) -> Any:
        store = requested(args, kwargs)
        if store and _is_confined(store.host):
            if not store.is_server:
                _await_listener(store.port, min(_LONGEST_POLL, store.timeout / 20))
            elif takes_listener:
                with suppress(OSError):  # torch then reuses its server, or names the taken port
                    kwargs["master_listen_fd"] = _listen_on_loopback(store.port)
        try:
            return create(*args, **kwargs)
        except NotImplementedError:
            if "master_listen_fd" not in kwargs:
                raise
        # From torch 2.4 to 2.7, only the older of the store's two servers takes a socket.
        return create(*args, **{**kwargs, "use_libuv": False})

    module.TCPStore = TCPStore


def _is_confined(host: object) -> bool:
    """On a cluster, other nodes may reach a host that calls itself localhost."""
    interfaces = {os.environ.get(f"{backend}_SOCKET_IFNAME") for backend in ("GLOO", "NCCL")}
    return host in ("127.0.0.1", "localhost") and interfaces == {"lo"}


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
