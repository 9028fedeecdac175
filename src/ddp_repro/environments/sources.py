"""Where packages come from. Listing releases and installing them both go by one `Sources`."""

import re
from dataclasses import dataclass, field

PYPI = "https://pypi.org/simple"
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


def without_logins(text: str) -> str:
    return _LOGIN.sub("", text)


@dataclass(frozen=True)
class Location:
    url: str = field(repr=False)
    """With its login, if it has one."""
    is_flat: bool = False
    """One page or folder for all packages, as with --find-links."""
    absent_codes: tuple[int, ...] = (404,)
    """The HTTP statuses by which it says that it lacks a package."""


@dataclass(frozen=True)
class Sources:
    indexes: tuple[Location, ...]
    """The one to prefer first."""
    find_links: tuple[Location, ...] = ()
    first_index_wins: bool = True
    trusted_hosts: tuple[str, ...] = ()
    authorities: str = field(default="", repr=False)
    """The certificates to trust, as PEM."""
    client_certificate: str | None = None
    proxy: str | None = field(default=None, repr=False)
    offline: bool = False
    for_uv: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The variables that tell uv what it does not read by itself. A command line would show passwords."""

    @property
    def key(self) -> list[object]:
        """What a cached answer depends on. A new password leaves it valid."""
        urls = [[without_logins(each.url) for each in group] for group in (self.indexes, self.find_links)]
        return [*urls, self.first_index_wins]
