"""The controller's side of the keepers: has them start processes, hears of exits, and ends the job."""

import os
import selectors
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from ..errors import HarnessError
from ..inrank.ddp_inrank import HANDOVER_SOCKET, IMPORT_ROOT, RUN_FOLDER, WARM_TARGET
from ..inrank.ddp_inrank.starting import wire
from ..launching.namespace import Namespace
from ..launching.servers import Server, start_helper
from ..launching.warm import WarmStart
from ..watching.processes import Processes

_PATIENCE = 20.0


@dataclass(eq=False)
class _Kept:
    """One process under one keeper."""

    request: dict[str, Any] = field(repr=False)
    launch: int | None = None
    proxy: socket.socket | None = None
    """For a rank that the job started: the process that handed it over, and stands for it."""
    proxy_pid: int = 0
    channel: socket.socket | None = None
    server: Server | None = None
    cold_keeper: subprocess.Popen[bytes] | None = None
    pid: int = 0
    keeper_pid: int = 0


class Keepers:
    def __init__(
        self, folder: Path, processes: Processes, warm: WarmStart | None, namespace: Namespace | None
    ) -> None:
        self._folder = folder
        self._place = {"folder": str(folder), "namespace": namespace.entrances if namespace else []}
        self._processes = processes
        self._warm = warm
        self._kept: list[_Kept] = []
        self._selector = selectors.DefaultSelector()
        self._listener = socket.socket(socket.AF_UNIX)
        if warm:
            wire.at_path(self._listener.bind, str(folder), HANDOVER_SOCKET)
            self._listener.listen()
            self._selector.register(self._listener, selectors.EVENT_READ, self._accept_handover)

    @property
    def pids(self) -> list[int]:
        return [kept.keeper_pid for kept in self._kept if kept.keeper_pid]

    @property
    def awaits_server(self) -> bool:
        return any(kept.server and not kept.pid for kept in self._kept)

    def start(self, launch: int, request: dict[str, Any]) -> None:
        kept = _Kept(request, launch)
        self._kept.append(kept)
        if not self._ask_server(kept, []):
            self._start_cold(kept)

    def serve(self, seconds: float) -> None:
        """Wait that long for news from a keeper or a proxy, and act on it."""
        for key, _ in self._selector.select(seconds):
            if key.fd in self._selector.get_map():
                key.data()

    def end(self) -> None:
        """Returns once no process of the job is left."""
        self._selector.close()
        self._listener.close()
        for kept in self._kept:
            _tell(kept.channel, "end")
        give_up = time.monotonic() + _PATIENCE
        for kept in self._kept:
            if kept.channel and (kept.pid or kept.cold_keeper):
                with suppress(TimeoutError):
                    kept.channel.settimeout(max(0.01, give_up - time.monotonic()))
                    while wire.receive(kept.channel)[0]:  # a keeper hangs up when it is done
                        pass
            if kept.cold_keeper:
                kept.cold_keeper.kill()
                kept.cold_keeper.wait()
            for connection in filter(None, (kept.channel, kept.proxy)):
                connection.close()

    def _ask_server(self, kept: _Kept, fds: list[int]) -> bool:
        server = self._warm.take() if self._warm else None
        if not (server and self._warm):
            return False
        ours, theirs = socket.socketpair()
        with theirs, suppress(ConnectionError):  # a dead server shows as a closed channel
            request = {**kept.request, **self._warm.ahead, **self._place}
            wire.send(server.channel, request, [theirs.fileno(), *fds])
            if rehearsal := self._warm.rehearsal(server, request):
                wire.send(server.channel, rehearsal)
            for other, expected in () if kept.proxy else self._warm.expected_ranks(request):
                wire.send(other.channel, expected)
        server.added_by_launcher = dict(request["env"].items() - self._kept[0].request["env"].items())
        kept.server = server
        self._listen_to(kept, ours)
        return True

    def _start_cold(self, kept: _Kept) -> None:
        argv = [sys.executable, "-S", "-m", "ddp_inrank.starting.cold"]
        kept.cold_keeper, ours = start_helper(argv, {**os.environ, "PYTHONPATH": IMPORT_ROOT})
        self._listen_to(kept, ours)
        # Or the process would offer itself to a server, like a rank that the job started.
        env = {name: value for name, value in kept.request["env"].items() if name != WARM_TARGET}
        _tell(ours, {**kept.request, "env": env, **self._place})

    def _listen_to(self, kept: _Kept, channel: socket.socket) -> None:
        kept.channel = channel
        self._selector.register(channel, selectors.EVENT_READ, partial(self._hear, kept, channel))

    def _hear(self, kept: _Kept, channel: socket.socket) -> None:
        match wire.receive(channel)[0]:
            case ("started", pid, keeper_pid):
                kept.pid, kept.keeper_pid = pid, keeper_pid
                self._processes.kept(pid, kept.launch, warm=kept.server is not None, proxy=kept.proxy_pid)
                if kept.proxy:
                    _tell(kept.proxy, pid)
                    self._selector.register(kept.proxy, selectors.EVENT_READ, partial(self._lose_proxy, kept))
            case ("exited", pid, code, when):
                self._processes.exited(pid, code, when)
                if pid == kept.pid:
                    _tell(kept.proxy, code)
            case ("refused", variables, stale) if self._warm and kept.server:
                self._warm.servers.note_refusal(kept.server, variables, stale)
                self._go_cold(kept, channel)
            case _ if kept.server and not kept.pid:
                self._go_cold(kept, channel)
            case _:
                self._kill_orphans()
                raise HarnessError("a process of the harness was killed during the run")

    def _go_cold(self, kept: _Kept, channel: socket.socket) -> None:
        self._selector.unregister(channel)
        channel.close()
        kept.channel = kept.server = None
        if kept.proxy:
            _tell(kept.proxy, 0)
        else:
            self._start_cold(kept)

    def _accept_handover(self) -> None:
        proxy, _ = self._listener.accept()
        message, fds = wire.receive(proxy)
        if message is None:
            proxy.close()
        else:
            pid, traits, request = message
            # After an exec, the process is still the rank that it was.
            is_new = not any(pid in (kept.pid, kept.proxy_pid) for kept in self._kept)
            kept = _Kept(request, proxy=proxy, proxy_pid=pid)
            self._kept.append(kept)
            alike = self._warm and self._warm.suits(request["argv"][0], traits)
            if not (is_new and alike and self._ask_server(kept, fds)):
                _tell(proxy, 0)
        wire.close_all(fds)

    def _lose_proxy(self, kept: _Kept) -> None:
        """Only SIGKILL cannot be forwarded, so the rank gets it this way."""
        if kept.proxy:
            self._selector.unregister(kept.proxy)
        _tell(kept.channel, "kill")

    def _kill_orphans(self) -> None:
        ranks = {process.pid for process in self._processes.running_ranks()}
        for process in psutil.process_iter(["environ"]):
            if process.pid in ranks or (process.info["environ"] or {}).get(RUN_FOLDER) == str(self._folder):
                with suppress(psutil.Error):
                    process.kill()


def _tell(channel: socket.socket | None, message: object) -> None:
    if channel:
        with suppress(ConnectionError):
            wire.send(channel, message)
