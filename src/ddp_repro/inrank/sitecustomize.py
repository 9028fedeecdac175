"""The first code in every Python process of a job: the harness puts this folder on PYTHONPATH."""

import os
import sys

import ddp_inrank


def _run_hidden_sitecustomize() -> None:
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        from importlib.util import module_from_spec

        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


sys.path[:] = [entry for entry in sys.path if entry != ddp_inrank.IMPORT_ROOT]

if ddp_inrank.WARM_TARGET in os.environ:
    from ddp_inrank.starting import handover

    handover.offer()
if ddp_inrank.RUN_FOLDER in os.environ:
    from ddp_inrank.observing import observer

    observer.install()
    observer.start()
_run_hidden_sitecustomize()
