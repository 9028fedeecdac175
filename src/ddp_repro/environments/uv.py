"""Every call of uv: with the user's index settings, and never with a malicious release."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from ..errors import HarnessError, Unavailable
from ..inrank.ddp_inrank.starting.before_exec import die_with_parent
from ..outcomes.secrets import Secrets
from ..scratch import scratch_folder
from .malicious import CONSTRAINTS
from .sources import Sources, without_logins

_UNSATISFIABLE = re.compile(r"No solution found|Failed to build|has no usable wheels|invalid metadata", re.I)
_UNREACHABLE = re.compile(
    r"network (connectivity )?(is|was) disabled|could not be queried|Failed to fetch", re.I
)


def pip_install(python: str, sources: Sources, *arguments: str, constraints: Sequence[str] = ()) -> str:
    """Returns uv's account of what it installed."""
    with scratch_folder() as folder:
        limits, bundle = folder / "constraints.txt", folder / "authorities.pem"
        limits.write_text("\n".join([*CONSTRAINTS, *constraints]))
        bundle.write_text(sources.authorities + "\n")
        env = {
            **dict(sources.for_uv),
            "SSL_CERT_FILE": str(bundle) if sources.authorities else None,
            "SSL_CLIENT_CERT": sources.client_certificate,
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), sources.proxy),
        }
        options = [f"--python={python}", f"--constraints={limits}", f"--build-constraints={limits}"]
        options += [] if sources.indexes else ["--no-index"]
        return call("pip", "install", *options, *arguments, env={k: v for k, v in env.items() if v}).stderr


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


def call(*arguments: str, env: Mapping[str, str] = {}, input: str = "") -> subprocess.CompletedProcess[str]:
    command = [find_uv_bin(), "--color=never", "--no-progress", *arguments]
    env = {**os.environ, **env}
    # If it outlived a killed controller, uv would write into a folder that the next one is filling.
    done = subprocess.run(
        command, capture_output=True, text=True, input=input, env=env, preexec_fn=die_with_parent
    )
    if done.returncode:
        complaint = re.sub(r"(?m)^(Using|warning:|Resolved) .*|[×╰├│─▶]", " ", done.stderr)  # noqa: RUF001
        complaint = Secrets(env.items()).hide(" ".join(without_logins(complaint).split()))
        if _UNSATISFIABLE.search(complaint) and not _UNREACHABLE.search(complaint):
            malicious = re.search(r"lightning\S*[=!]=2\.6\.[23]\b(?!\.\*)", complaint)
            raise Unavailable(complaint[:600] + " (2.6.2 and 2.6.3 were malicious uploads)" * bool(malicious))
        raise HarnessError(f"uv failed: {complaint[:600]}")
    return done
