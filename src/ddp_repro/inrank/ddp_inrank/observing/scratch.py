"""Notes the temporary folders that libraries remove at exit, and that a killed process would leave."""

from functools import wraps
from typing import Any

from .events import emit
from .imports import when_imported


def install() -> None:
    when_imported("torch.distributed.nn.jit.instantiator", _note_torch_folder)
    when_imported("multiprocessing.util", _note_multiprocessing_folder)


def _note_torch_folder(instantiator: Any) -> None:
    emit("scratch", folder=instantiator._TEMP_DIR.name)


def _note_multiprocessing_folder(util: Any) -> None:
    get = util.get_temp_dir

    @wraps(get)
    def get_temp_dir() -> Any:
        is_new = not util.process.current_process()._config.get("tempdir")
        folder = get()
        if is_new:
            emit("scratch", folder=folder)
        return folder

    util.get_temp_dir = get_temp_dir
