"""Gives tox the environments of matrix.yaml."""

import sys
from importlib.util import find_spec
from pathlib import Path

from tox.config.loader.memory import MemoryLoader
from tox.config.sets import ConfigSet
from tox.plugin import impl

ROOT = Path(__file__).parent


def _names(pinned_only: bool) -> list[str]:
    if not (find_spec("msgspec") and find_spec("yaml")):
        return []  # tox installs what tox.ini requires, and then starts again
    sys.path.insert(0, str(ROOT / "src"))
    from ddp_repro.environments.matrix import read_matrix
    from ddp_repro.errors import UsageError

    try:
        matrix = read_matrix(ROOT / "matrix.yaml")
    except UsageError as error:
        print(f"tox: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    return matrix.pinned if pinned_only else list(matrix.environments)


@impl
def tox_extend_envs() -> list[str]:
    return _names(pinned_only=False)


@impl
def tox_add_core_config(core_conf: ConfigSet) -> None:
    core_conf.loaders.append(MemoryLoader(env_list=",".join(_names(pinned_only=True))))
