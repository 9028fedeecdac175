"""Messages with file descriptors over a Unix socket. Imports little: every handover pays for it."""

from __future__ import annotations

import _socket
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

MOST_DESCRIPTORS = 200
_INT = 4
_FORMAT = 4  # the two ends may be different Pythons


def send(channel: _socket.socket, message: object, fds: Sequence[int] = ()) -> None:
    body = marshal.dumps(message, _FORMAT)  # type: ignore[arg-type]
    packed = b"".join(fd.to_bytes(_INT, sys.byteorder) for fd in fds)
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)] if fds else []
    channel.sendmsg([len(body).to_bytes(_INT, sys.byteorder)], rights, _socket.MSG_NOSIGNAL)
    channel.sendall(body, _socket.MSG_NOSIGNAL)


def receive(channel: _socket.socket) -> tuple[Any, list[int]]:
    """The next message and its descriptors; the message is None once the other end has gone."""
    try:
        room = _socket.CMSG_SPACE(_INT * (MOST_DESCRIPTORS + 1))
        header, rights, _, _ = channel.recvmsg(_INT, room, _socket.MSG_CMSG_CLOEXEC)
        size = int.from_bytes(header, sys.byteorder)
        body = b""
        while len(body) < size and (part := channel.recv(size - len(body))):
            body += part
    except ConnectionError:
        return None, []
    fds = [fd for _, _, packed in rights for fd in memoryview(packed).cast("i")]
    return (marshal.loads(body) if size and len(body) == size else None), fds


def close_all(fds: Sequence[int]) -> None:
    for fd in fds:
        os.close(fd)


def at_path(action: Any, folder: str, name: str) -> None:
    """Bind or connect through the folder's descriptor, since a socket's path may have only 107 bytes."""
    fd = os.open(folder, os.O_PATH)
    try:
        action(f"/proc/self/fd/{fd}/{name}")
    finally:
        os.close(fd)
