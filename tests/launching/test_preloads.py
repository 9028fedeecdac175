import pytest

from ddp_repro.launching.job import make_job
from ddp_repro.launching.preloads import preloadable


@pytest.mark.parametrize(
    ("source", "libraries"),
    [
        ("import torch.distributed as dist", []),
        ('"""Doc."""\nimport os\nfrom lightning.pytorch import Trainer\nimport torch', ["lightning"]),
        (
            "import logging\nlog = logging.getLogger()\nimport pytest, torchmetrics",
            ["pytest", "torchmetrics"],
        ),
        ("try:\n    import lightning\nexcept ImportError:\n    import pytorch_lightning", ["lightning"]),
        ("import torch, os\nos.environ['RANK'] = '1'\nimport lightning", []),
        ("from model import Net", ["lightning"]),
        ("import package.inner", ["torchmetrics"]),
        ("import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport torch", None),
        ("import sys\nsys.path.insert(0, 'vendored')\nimport torch", None),
        ("import settings\nimport torch", None),
        ("def configure(): ...\nconfig = configure()\nimport torch", None),
        ("import unknown_library\nimport torch", None),
        ("import pytest", None),
        ("def main():\n    import torch", None),
        ("import torch(", None),
    ],
)
def test_only_imports_ahead_of_any_side_effect_are_preloaded(script, source, libraries):
    script("import lightning", name="model.py")
    script("import os\nos.environ['OMP_NUM_THREADS'] = '1'", name="settings.py")
    script("from . import other", name="package/__init__.py")
    script("import torchmetrics", name="package/other.py")
    assert preloadable(make_job(script(source)), {"PYTHONPATH": ""}) == libraries


def test_pytest_is_preloaded_for_a_test_whatever_it_imports_first(pytester):
    pytester.makepyfile(
        model="import torch\nprint('a side effect')",
        test_it="""
        import model
        from ddp_repro.launching.job import make_job
        from ddp_repro.launching.preloads import preloadable

        def test():
            assert preloadable(make_job(test), {"PYTHONPATH": ""}) == ["pytest"]
        """,
        torch="",
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
