"""Every call of uv: with the user's index settings, and never with a malicious release."""

import configparser
import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from ..errors import HarnessError, Unavailable
from ..inrank.ddp_inrank.starting.before_exec import die_with_parent
from ..outcomes.secrets import Secrets
from .malicious import CONSTRAINTS

_PYPI = "https://pypi.org/simple"
_UNSATISFIABLE = re.compile(r"No solution found|Failed to build|has no usable wheels|invalid metadata", re.I)
_UNREACHABLE = re.compile(
    r"network (connectivity )?(is|was) disabled|could not be queried|Failed to fetch", re.I
)


@dataclass(frozen=True)
class Sources:
    indexes: tuple[str, ...]
    """The one to prefer first."""
    find_links: tuple[str, ...]
    from_pip: bool = False

    @property
    def options(self) -> list[str]:
        """uv reads its own settings, but not pip's."""
        if not self.from_pip:
            return []
        *extra, default = self.indexes or [""]
        return [
            f"--index-url={default}" if default else "--no-index",
            *(f"--extra-index-url={url}" for url in extra),
            *(f"--find-links={url}" for url in self.find_links),
            "--index-strategy=unsafe-best-match",  # as pip does
        ]


@functools.cache
def sources() -> Sources:
    emitted = call(
        "pip", "compile", os.devnull, "--no-header", "--emit-index-url", "--emit-find-links"
    ).stdout
    options = [line.split(maxsplit=1) for line in emitted.splitlines() if " " in line]
    extra, default, links = ([v for k, v in options if k == f"--{name}"] for name in _SETTINGS)
    if default != [_PYPI] or extra or links:
        return Sources((*extra, *default), tuple(links))
    extra, default, links = (_pip_setting(name).split() for name in _SETTINGS)
    offline = _pip_setting("no-index").lower() in ("1", "true", "yes", "on")
    indexes = () if offline else (*extra, *(default or [_PYPI]))
    return Sources(indexes, tuple(links), from_pip=(indexes, links) != ((_PYPI,), []))


_SETTINGS = ("extra-index-url", "index-url", "find-links")


def _pip_setting(name: str) -> str:
    config = configparser.RawConfigParser()
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    files: list[str | Path] = ["/etc/pip.conf", Path.home() / ".pip/pip.conf", user / "pip/pip.conf"]
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    config.read([] if chosen == os.devnull else [*files, chosen])
    configured = config.get("install", name, fallback="") or config.get("global", name, fallback="")
    return os.environ.get(f"PIP_{name.upper().replace('-', '_')}", configured)


def pip_install(python: str, *arguments: str, constraints: Sequence[str] = ()) -> str:
    """Returns uv's account of what it installed."""
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        print(*CONSTRAINTS, *constraints, sep="\n", file=file, flush=True)
        guards = [f"--constraints={file.name}", f"--build-constraints={file.name}"]
        return call("pip", "install", f"--python={python}", *guards, *sources().options, *arguments).stderr


def make_venv(version: str, folder: Path) -> None:
    # uv looks on PATH, and downloads a Python if it may; it does not see pyenv's inactive versions.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    python = max(pyenv.glob(f"versions/{version}.*/bin/python{version}"), default=version)
    try:
        call("venv", "--no-project", "--allow-existing", f"--python={python}", str(folder))
    except HarnessError:
        raise Unavailable(
            f"needs Python {version}, which is not installed and which uv cannot download"
        ) from None


def call(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [find_uv_bin(), "--color=never", "--no-progress", *arguments]
    # If it outlived a killed controller, uv would write into a folder that the next one is filling.
    done = subprocess.run(command, capture_output=True, text=True, input="", preexec_fn=die_with_parent)
    if done.returncode:
        complaint = re.sub(r"(?m)^(Using|warning:|Resolved) .*|[×╰├│─▶]", " ", done.stderr)  # noqa: RUF001
        complaint = Secrets(os.environ.items()).hide(" ".join(complaint.split()))
        if _UNSATISFIABLE.search(complaint) and not _UNREACHABLE.search(complaint):
            malicious = re.search(r"lightning\S*[=!]=2\.6\.[23]\b(?!\.\*)", complaint)
            raise Unavailable(complaint[:600] + " (2.6.2 and 2.6.3 were malicious uploads)" * bool(malicious))
        raise HarnessError(f"uv failed: {complaint[:600]}")
    return done
