"""Imports libraries ahead of a job, and remembers what that import depended on."""

from __future__ import annotations

import gc
import importlib
import os
import sys
import threading
from collections import deque
from contextlib import contextmanager
from importlib.machinery import PathFinder
from importlib.util import find_spec
from typing import Any, Iterable, Iterator, Mapping

from ..observing import cuda

# Native code reads these without os.environ, and some Python code scans for them.
_READ_UNSEEN = (
    "ATEN_", "BLIS_", "C10_", "CAFFE2_", "CUBLAS", "CUDA", "CUDNN", "DNNL_", "FSSPEC_", "GLIBC_", "GLOG_",
    "GOMP_", "GOTO", "HIP", "HSA_", "KINETO_", "KMP_", "LANG", "LC_", "LD_", "LTC_", "MALLOC_", "MIMALLOC_",
    "MKL", "NPY_", "OMP_", "ONEDNN_", "OPENBLAS_", "OPENSSL_", "PYTHON", "PYTORCH", "ROC", "TORCH", "TZ",
)  # fmt: skip
_READ_LATER = ("PYTHONPATH", "PYTORCH_NVML_BASED_CUDA_CHECK", "TORCHELASTIC_")


def differing_variables(one: Mapping[str, str], other: Mapping[str, str], read: Iterable[str]) -> list[str]:
    """The variables on which two environments disagree, of those that an import depends on."""
    unseen = (name for name in {*one, *other} if name.startswith(_READ_UNSEEN))
    return [
        name
        for name in {*unseen, *read}
        if one.get(name) != other.get(name) and not name.startswith(_READ_LATER)
    ]


def preload(libraries: Iterable[str], if_installed: Iterable[str]) -> dict[str, Any]:
    """Returns the conditions for reusing what was imported."""
    before = dict(os.environ)
    gc.disable()  # imports make little garbage
    with _recording_reads() as read:
        try:
            files = [str(importlib.import_module(name).__file__) for name in libraries]
            for name in if_installed:
                if find_spec(name.partition(".")[0]) and find_spec(name):
                    importlib.import_module(name)
            # A fork would lose any other thread, and cannot use CUDA once its driver has started.
            uses_cuda = any(map(cuda.kind_of_thread, os.listdir("/proc/self/task")))
            usable = threading.active_count() == 1 and not uses_cuda
        except (Exception, SystemExit):  # a cold start will show the error
            files, usable = [], False
    gc.collect()
    gc.freeze()  # or each rank's collector would copy every page
    gc.enable()
    return {
        "usable": usable,
        "before": before,
        "read": sorted(read),
        "written": {name: value for name, value in os.environ.items() if before.get(name) != value},
        "files": {file: _stamp(file) for file in files},
        "modules": {name for name in sys.modules if "." not in name} - {"__main__", "_distutils_hack"},
    }


def changed_variables(loaded: dict[str, Any], env: Mapping[str, str]) -> list[str]:
    differing = differing_variables(loaded["before"], env, loaded["read"])
    # A rank that another rank started inherits what that one's import wrote.
    return [name for name in differing if name not in env or env[name] != loaded["written"].get(name)]


def is_stale(loaded: dict[str, Any]) -> bool:
    return any(_stamp(file) != stamp for file, stamp in loaded["files"].items())


def is_shadowed(loaded: dict[str, Any], folders: Iterable[str]) -> bool:
    """Whether a cold start would find one of the loaded modules in these folders instead."""
    importlib.invalidate_caches()
    existing = list(filter(os.path.isdir, folders))
    names = {entry.partition(".")[0] for folder in existing for entry in os.listdir(folder)}
    for name in names & loaded["modules"]:
        spec = PathFinder.find_spec(name, existing)
        if spec and spec.origin and spec.origin != getattr(sys.modules.get(name), "__file__", None):
            return True
    return False


def _stamp(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


@contextmanager
def _recording_reads() -> Iterator[set[str]]:
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__
    read: set[str] = set()
    being_copied: deque[str] = deque()

    def __iter__(self: Any) -> Any:
        being_copied.clear()
        being_copied.extend(iterate(self))
        return iterate(self)

    def __getitem__(self: Any, name: Any) -> Any:
        # A copy of the whole environment, made for a subprocess, depends on no one variable.
        if being_copied and being_copied[0] == name:
            being_copied.popleft()
        else:
            being_copied.clear()
            read.add(os.fsdecode(name))
        return get(self, name)

    environ.__getitem__, environ.__iter__ = __getitem__, __iter__
    try:
        yield read
    finally:
        environ.__getitem__, environ.__iter__ = get, iterate
