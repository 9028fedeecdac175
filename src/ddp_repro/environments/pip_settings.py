"""Asks an interpreter's pip for its settings, and puts them in uv's terms."""

import ast
import os
import subprocess
import sys
from pathlib import Path

from ..errors import HarnessError
from .certificates import authorities
from .sources import PYPI, Location, Sources, without_logins

_HAS_NO_PIP = 97
# The current folder is left off the path, since it may hold a `pip` of its own.
_LIST = f"""\
import importlib.util, runpy, sys
sys.path = [entry for entry in sys.path if entry]
if not importlib.util.find_spec("pip"):
    print(sys.prefix)
    sys.exit({_HAS_NO_PIP})
sys.prefix = sys.argv[1] or sys.prefix
sys.argv[1:] = ["config", "list"]
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""
_WEAKEST_FIRST = ("global", "install", ":env:")


def pip_sources(python: str, uvs: Sources) -> Sources:
    """`uvs` are uv's own, which name no index."""
    settings = _settings(python)
    extra, default, links, trusted = (
        settings.get(name, "").split()
        for name in ("extra-index-url", "index-url", "find-links", "trusted-host")
    )
    no_index = settings.get("no-index", "").lower() in ("1", "true", "t", "yes", "y", "on")
    indexes = [] if no_index else [*map(_as_url, [*extra, *(default or [PYPI])])]
    # pip passes over a folder that is not there, and uv would stop.
    links = [_as_url(link) for link in links if "://" in link or Path(link).expanduser().exists()]
    first_index_wins = uvs.first_index_wins and (indexes, links) == ([PYPI], [])
    for_uv = {
        "UV_DEFAULT_INDEX": " ".join(indexes[-1:]),
        "UV_INDEX": " ".join(indexes[:-1]),
        "UV_FIND_LINKS": ",".join(link.replace(",", "%2C") for link in links),
        "UV_INDEX_STRATEGY": "" if first_index_wins else "unsafe-best-match",  # as pip does
        "UV_INSECURE_HOST": " ".join([*uvs.trusted_hosts, *trusted]) if trusted else "",
        "UV_KEYRING_PROVIDER": "subprocess" if settings.get("keyring-provider") == "subprocess" else "",
    }
    return Sources(
        tuple(map(Location, indexes)),
        tuple(Location(link, is_flat=True) for link in links),
        first_index_wins,
        (*uvs.trusted_hosts, *trusted),
        authorities(settings.get("cert"), *map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))),
        os.path.expanduser(settings.get("client-cert", "")) or uvs.client_certificate,
        settings.get("proxy"),
        uvs.offline,
        tuple((name, value) for name, value in for_uv.items() if value),
    )


def _as_url(location: str) -> str:
    return location if "://" in location else Path(location).expanduser().absolute().as_uri()


def _settings(python: str) -> dict[str, str]:
    """Those of `pip install`. For an environment without pip, ours reads that environment's files."""
    done = _list_settings(python, prefix="")
    if done.returncode == _HAS_NO_PIP:
        done = _list_settings(sys.executable, prefix=done.stdout.splitlines()[-1])
    if done.returncode:
        # Going on with the public index could install a stranger's package under a private name.
        complaint = " ".join(without_logins(done.stdout + done.stderr).split())[-400:]
        raise HarnessError(f"`{python} -m pip config list` failed: {complaint}")
    listed = dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)
    return {
        key.removeprefix(f"{section}."): value
        for section in _WEAKEST_FIRST
        for key, text in listed.items()
        if key.startswith(f"{section}.") and (value := ast.literal_eval(text))
    }


def _list_settings(python: str, prefix: str) -> subprocess.CompletedProcess[str]:
    # A configured `quiet` would silence the list, and a log would keep its passwords.
    env = {**os.environ, "PIP_QUIET": "0", "PIP_VERBOSE": "0", "PIP_LOG": os.devnull}
    command = [python, "-B", "-c", _LIST, prefix]
    return subprocess.run(command, capture_output=True, text=True, input="", env=env)
