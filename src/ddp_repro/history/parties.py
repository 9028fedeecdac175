"""What a rule for a parting is given, and what it answers."""

from collections.abc import Sequence
from typing import NamedTuple

from ..outcomes.model import Frame, Kind, Stack
from ..outcomes.phrases import name_ranks
from .model import Channel, History, Made


class Party(NamedTuple):
    """Ranks that did the same at the parting."""

    ranks: Sequence[int]
    history: History
    call: Made | None
    place: Stack = ()
    """Where those that made no call left."""

    @property
    def name(self) -> str:
        return name_ranks(self.ranks)

    @property
    def stack(self) -> Stack:
        return self.call.asked_at if self.call else self.place

    def verb(self, one: str, many: str) -> str:
        return f"{self.name} {many if len(self.ranks) > 1 else one}"

    def channel_of(self, call: Made) -> Channel | None:
        """Their own record of the channel that another rank's call is on."""
        return self.history.channels.get(call.channel.name)

    def times(self, call: Made, ever: bool = False) -> int:
        """How often they had called at the site of another rank's call. `ever` counts later calls too."""
        channel, key = self.channel_of(call), call.site.key
        if self.call and self.call.channel is channel and not ever:
            return self.call.times(key)
        return sum(site.total for site in channel.sites if site.key == key) if channel else 0

    def has_made(self, call: Made) -> bool:
        return self.times(call) > 0


class Reason(NamedTuple):
    kind: Kind
    suspect: Party
    explanation: str = ""
    lines: Sequence[Frame] = ()
    summary: str | None = None
    """None for the usual words."""
    step: int | None = None
    """If it began before the calls."""
