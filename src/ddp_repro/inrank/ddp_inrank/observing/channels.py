"""Names the channel of a call, alike on every rank: its process group, or a sender and a receiver in it."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref
from zlib import crc32

from .standins import callers

_NEAREST_FRAMES = 4


class Channel(NamedTuple):
    name: str
    members: tuple[int, ...]
    """Global ranks. Between two peers, the sender is first."""
    rank: int
    """This process's."""
    is_pair: bool = False


_channels: WeakKeyDictionary[Any, Channel] = WeakKeyDictionary()
_group_of_ddp: list[Any] = []


def group_of(boxed: Any) -> Channel | None:
    """None for a group that torch.distributed does not know."""
    c10d = sys.modules["torch.distributed.distributed_c10d"]
    group = c10d.ProcessGroup.unbox(boxed) if hasattr(c10d.ProcessGroup, "unbox") else _from_callers(c10d)
    channel = _channels.get(group)
    if channel is None and group in c10d._pg_group_ranks:
        places = c10d._pg_group_ranks[group]
        members = tuple(sorted(places, key=places.get))
        # Names start again when a job makes a second world.
        name = f"{c10d._pg_names[group]}-{crc32(repr(members).encode()):x}"
        channel = _channels[group] = Channel(name, members, c10d.get_rank())
    return channel


def to_peer(group: Channel, op: str, peer: int) -> Channel:
    """A `recv` from any rank has no sender."""
    other = group.members[peer : peer + 1] if peer >= 0 else ()
    members = (group.rank, *other) if op == "send" else (*other, group.rank)
    return Channel(f"{group.name}:{members}", members, group.rank, is_pair=True)


def _from_callers(c10d: Any) -> Any:
    """Before torch 2.2 an operator's group cannot be opened, but torch's own frames hold it."""
    for frame, _ in zip(callers(), range(_NEAREST_FRAMES)):
        module = frame.f_globals.get("__name__", "")
        if module == "torch.autograd":
            return (_group_of_ddp and _group_of_ddp[0]()) or c10d.GroupMember.WORLD
        if module == c10d.__name__:
            return frame.f_locals.get("group") or c10d.GroupMember.WORLD
        if module == "torch.nn.parallel.distributed" and "self" in frame.f_locals:
            group = frame.f_locals["self"].process_group
            _group_of_ddp[:] = [ref(group)]
            return group
    return c10d.GroupMember.WORLD
