"""Asks uv for its settings, or pip where those name no index."""

import functools
import os
import re
import sys
from urllib.parse import quote

from . import uv
from .certificates import authorities
from .pip_settings import pip_sources
from .sources import PYPI, Location, Sources, without_logins

# With no interpreter named, uv would look for one on PATH, and then try to download one.
_NOTHING_TO_COMPILE = ("pip", "compile", os.devnull, "--no-header", f"--python={sys.executable}")


@functools.cache
def sources_of(python: str) -> Sources:
    """`python` is the user's interpreter for the ranks."""
    uvs = _uv_sources()
    names_none = [index.url for index in uvs.indexes] == [PYPI] and not uvs.find_links
    return pip_sources(python, uvs) if names_none else uvs


def _uv_sources() -> Sources:
    emitted = uv.call(*_NOTHING_TO_COMPILE, "--emit-index-url", "--emit-find-links").stdout
    options = [line.split(maxsplit=1) for line in emitted.splitlines() if " " in line]
    extra, default, links = (
        [url for option, url in options if option == wanted]
        for wanted in ("--extra-index-url", "--index-url", "--find-links")
    )
    # uv tells the rest only in its debugging format, which hides passwords.
    shown = "".join(uv.call(*_NOTHING_TO_COMPILE, "--show-settings").stdout.split())
    hosts = re.findall(r'Host\{scheme:[^}]*?host:"([^"]+)",port:(?:Some\((\d+))?', shown)
    wildcard = ["*"] if re.search(r"allow_insecure_host:\[[^]]*Wildcard", shown) else []
    return Sources(
        tuple(_index(url, shown) for url in (*extra, *default)),
        tuple(Location(link, is_flat=True) for link in links),
        first_index_wins="index_strategy:Unsafe" not in shown,
        trusted_hosts=(*wildcard, *(f"{host}:{port}" if port else host for host, port in hosts)),
        authorities=authorities(),
        client_certificate=os.environ.get("SSL_CLIENT_CERT"),
        offline="connectivity:Offline" in shown,
    )


def _index(url: str, shown: str) -> Location:
    given = f'given:Some("{without_logins(url).rstrip("/")}'
    described = (
        each for each in without_logins(shown).split("Index{") if re.search(f'{re.escape(given)}/?"', each)
    )
    settings = next(described, "")
    if (name := re.match(r'name:Some\(IndexName\("([^"]+)"', settings)) and url == without_logins(url):
        prefix = "UV_INDEX_" + re.sub(r"[^A-Z0-9]", "_", name[1].upper())
        login = [quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")]
        if any(login):
            url = url.replace("://", f"://{':'.join(login)}@", 1)
    ignored = re.search(r"ignore_error_codes:Some\(\[(.*?)\]", settings)
    codes = map(int, re.findall(r"\d+", ignored[1]) if ignored else ())
    return Location(url, is_flat="format:Flat" in settings, absent_codes=(404, *codes))
