"""The first code in every Python process of a job: the harness puts this folder on PYTHONPATH."""

import os
import sys

import ddp_inrank


def _run_the_jobs_sitecustomize() -> None:
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        from importlib.util import module_from_spec

        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


def _forget_imports(but_for: "set[str]") -> None:
    """The job must import as it would alone: its own `signal.py`, say, and not the observer's."""
    for name in sys.modules.keys() - but_for:
        is_source = str(getattr(sys.modules[name], "__file__", "")).endswith((".py", ".pyc"))
        if is_source and name.partition(".")[0] not in {"ddp_inrank", *but_for}:
            del sys.modules[name]


_imported_before = set(sys.modules)
sys.path[:] = [entry for entry in sys.path if entry != ddp_inrank.IMPORT_ROOT]

if ddp_inrank.WARM_TARGET in os.environ:
    from ddp_inrank.starting import handover

    handover.offer()
if ddp_inrank.RUN_FOLDER in os.environ:
    from ddp_inrank.starting import hooks

    hooks.install()
    hooks.start()
    _forget_imports(but_for=_imported_before)
_run_the_jobs_sitecustomize()
