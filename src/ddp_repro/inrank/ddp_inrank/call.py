"""The program of a rank that runs a function: joins the group, calls it and saves its value."""

from __future__ import annotations

import fcntl
import importlib
import marshal
import os
import pickle
import sys
from contextlib import suppress
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from . import CALL, SHARED_GPU, VALUE
from .assertions import explain_comparisons
from .observing.events import emit, run_file


def main() -> None:
    emit("calling")
    # Not a `with`: closing the file would release its lock before an exception is recorded.
    file = open(run_file(CALL), "rb+")  # noqa: SIM115
    fcntl.lockf(file, fcntl.LOCK_SH)
    call = pickle.load(file)
    sys.path[:] = [*sys.path[1:], *(entry for entry in call["path"] if entry not in sys.path[1:])]
    _load_module(call["module"], call["file"], call["code"])
    function, args, kwargs = pickle.loads(call["call"])
    if call["backend"]:
        _join_group(call["backend"])
    value = function(*args, **kwargs)
    with open(run_file(VALUE.format(os.getpid())), "wb") as saved:
        pickle.dump(value, saved, protocol=4)
    emit("returned")
    # Leaving now would turn a peer's deadlock into a lost connection.
    fcntl.lockf(file, fcntl.LOCK_UN)
    if call["backend"]:
        fcntl.lockf(file, fcntl.LOCK_EX)
        fcntl.lockf(file, fcntl.LOCK_UN)
    # The group is left to the exit: destroying it right after a collective can deadlock gloo.


def _load_module(name: str, path: str, rewritten_code: bytes | None) -> None:
    """Load by path, since pytest gives test modules names that cannot be imported."""
    if "." in name:
        with suppress(ModuleNotFoundError):
            importlib.import_module(name.rpartition(".")[0])
    if name in sys.modules:
        return
    spec: Any = spec_from_file_location(name, path)
    module = sys.modules[name] = module_from_spec(spec)
    # pickle imports the outermost package of a name, whether or not that is a real one.
    outermost = name.partition(".")[0]
    sys.modules.setdefault(outermost, ModuleType(outermost))
    if rewritten_code:
        explain_comparisons()
        exec(marshal.loads(rewritten_code), vars(module))
    else:
        spec.loader.exec_module(module)


def _join_group(backend: str) -> None:
    import torch
    import torch.distributed as dist

    rank = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
    world_size = int(os.environ.get("WORLD_SIZE") or os.environ["SLURM_NTASKS"])
    if backend == "nccl":
        torch.cuda.set_device(0 if SHARED_GPU in os.environ else rank)  # every node is on this machine
    dist.init_process_group(backend, rank=rank, world_size=world_size)
    dist.barrier()  # a rank that fails at once must not break a slower rank's set-up


if __name__ == "__main__":
    main()
