"""A keeper for one freshly executed process. Its channel to the controller is standard input."""

import os
import socket

from . import before_exec, keeper, network, wire


def main() -> None:
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    request, fds = wire.receive(channel)
    keeper.adopt_orphans()
    if request and keeper.keep(channel, request, fds, closing=channel):
        if request["private_network"]:
            network.isolate()
        before_exec.restore_signals_that_python_ignores()
        os.execve(request["argv"][0], request["argv"], request["env"])


if __name__ == "__main__":
    main()
