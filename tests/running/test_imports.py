import sys

from ddp_repro.environments.interpreter import inspect_python
from ddp_repro.running.building import make_job
from ddp_repro.running.imports import imported_distributions
from ddp_repro.running.options import JobOptions


def test_another_python_also_gets_what_the_job_loads_without_naming_it(script, tmp_path):
    script("import lightning, hydra; from src import tools", "src/train.py")
    script("", "src/__init__.py")
    script("import numpy", "src/loaded_by_name.py")
    script("Name: hydra-colours\nVersion: 1", "site/hydra_colours-1.dist-info/METADATA")
    script("hydra_plugins/colours/__init__.py,,", "site/hydra_colours-1.dist-info/RECORD")
    interpreter = inspect_python(sys.executable).with_ahead([str(tmp_path / "site")])
    found = imported_distributions(make_job("src/train.py", JobOptions(cwd=tmp_path)), interpreter)
    assert found == {"lightning", "hydra-core", "hydra-colours", "numpy", "tensorboard"}
