"""Lets the harness's own layers keep bytecode in a job that may write none anywhere else."""

import os
import sys
from importlib.machinery import SourceFileLoader
from typing import Any

from .. import LAYER, WATCHED


def install() -> None:
    get = SourceFileLoader.get_code

    def get_code(self: Any, name: str) -> Any:
        forbidden = sys.dont_write_bytecode
        sys.dont_write_bytecode = forbidden and f"/{LAYER}/" not in self.path
        try:
            return get(self, name)
        finally:
            sys.dont_write_bytecode = forbidden

    if sys.dont_write_bytecode and not os.environ.get(WATCHED):
        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
