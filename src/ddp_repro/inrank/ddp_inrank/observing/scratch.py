"""Notes the temporary folders that libraries remove at exit, and that a killed process would leave."""

import sys
from typing import Any

from .events import emit
from .imports import when_imported
from .standins import Call, Steps, observe


def install() -> None:
    when_imported("torch.distributed.nn.jit.instantiator", _note_torch_folder)
    when_imported("multiprocessing.util", lambda util: observe(util, "get_temp_dir", _note_new_folder))


def _note_torch_folder(instantiator: Any) -> None:
    emit("scratch", folder=instantiator._TEMP_DIR.name)


def _note_new_folder(call: Call) -> Steps:
    if not sys.modules["multiprocessing.process"].current_process()._config.get("tempdir"):
        result = yield
        if result.value:
            emit("scratch", folder=result.value)
