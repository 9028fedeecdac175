"""A flavour is the build of torch that follows the `+` in its version, such as `cpu` or `cu121`."""

import functools
import sys
from collections.abc import Mapping

from . import releases
from .interpreter import Interpreter

FLAVOURED = ("torch", "torchvision", "torchaudio", "torchtext")


def flavour_of(version: str) -> str:
    return version.partition("+")[2]


def wanted_flavour(name: str, users: Mapping[str, str], torch: str | None) -> str | None:
    """`users` are the user's versions, and `torch` is the step's, for which the others must be built."""
    if (
        name != "torch"
        and torch
        and (name not in users or flavour_of(torch) != flavour_of(users.get("torch", "")))
    ):
        return flavour_of(torch)
    return flavour_of(users[name]) if name in users else None


def nearest_build(name: str, version: str, wanted: str | None, base: Interpreter) -> str:
    """This version in the wanted flavour, or else in none: a resolver takes the last in the alphabet."""
    if wanted is None or wanted == flavour_of(version):
        return version
    release = releases.exactly(name, version, base.users_python)
    offered = {build.flavour for build in release.builds if base.minor_version in build.pythons}
    if wanted and wanted in offered:
        return f"{release.version}+{wanted}"
    return release.version if "" in offered else version


@functools.cache
def say_once_that_flavour_differs(name: str, users: str, now: str) -> None:
    wanted = f"+{flavour_of(users)}" if flavour_of(users) else "plain"
    print(
        f"your {name} is {users}, but no {wanted} build of {now.partition('+')[0]} can be installed from "
        f"your indexes: {now} is another build, which may explain a difference",
        file=sys.stderr,
    )
