"""Before 1.9, Lightning sleeps 1 to 5 s after starting each rank, to spread out their imports.

A warm rank has none left to do. The delay is still drawn, so NumPy's random state is the same.
"""

from typing import Any

from .. import LIGHTNING_PACKAGES
from ..observing.imports import when_imported


def skip() -> None:
    for package in LIGHTNING_PACKAGES:
        when_imported(f"{package}.strategies.launchers.subprocess_script", _without_sleep)


def _without_sleep(launcher: Any) -> None:
    if "sleep" in vars(launcher):
        launcher.sleep = lambda seconds: None
