"""What the kernel tells of a job's sockets."""

import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_ESTABLISHED, _ZERO_WINDOW_PROBE = "01", "04"
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_SHOW_PEER, _PEER = 4, 2
_ANY = 0xFFFFFFFF


class Connection(NamedTuple):
    remote_port: int
    is_stalled: bool
    """The kernel is still trying to deliver bytes on it."""


def tcp_connections(pid: int) -> dict[int, Connection]:
    """By inode, in this process's network."""
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {
        int(inode): Connection(
            int(remote.rpartition(":")[2], 16),
            state == _ESTABLISHED and (timer.startswith(_ZERO_WINDOW_PROBE) or int(retransmits, 16) > 0),
        )
        for _, _, remote, state, _, timer, retransmits, _, _, inode, *_ in rows
    }


def unix_paths(pid: int) -> dict[int, str]:
    """By inode. An accepted connection has the path of its listener."""
    rows = (line.split(maxsplit=7) for line in Path(f"/proc/{pid}/net/unix").read_bytes().splitlines()[1:])
    return {int(row[6]): row[7].decode(errors="replace") for row in rows if len(row) == 8}


def unix_peer(inode: int) -> int | None:
    """None also for a socket in another network than ours."""
    request = struct.pack("BBHIIIII", socket.AF_UNIX, 0, 0, _ANY, inode, _SHOW_PEER, _ANY, _ANY)
    header = struct.pack("IHHII", 16 + len(request), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0)
    with (
        suppress(OSError, struct.error),
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel,
    ):
        kernel.send(header + request)
        _, kind, *_, attribute, peer = struct.unpack_from("IH26xHHI", kernel.recv(4096))
        if (kind, attribute) == (_SOCK_DIAG_BY_FAMILY, _PEER):
            return int(peer)
    return None
