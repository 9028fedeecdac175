import pytest

from ddp_repro.launching.assigned import assigned_variables
from ddp_repro.launching.preloads import preloadable
from ddp_repro.running.building import make_job
from ddp_repro.running.options import JobOptions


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
        ("try:\n    import yaml\n    import lightning\nexcept ImportError:\n    pass\nimport torch", []),
        ("import sys\nif sys.platform == 'win32':\n    import lightning\nimport torch", []),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import settings\nimport torch", []),
        ("import dataclasses\n@dataclasses.dataclass\nclass Size:\n    n: int = 1\nimport torch", []),
        ("from pathlib import Path\nHERE = Path(__file__).resolve().parent\nimport torch", []),
        ("later = lambda: print()\nimport torch", []),
    ],
)
def test_only_imports_ahead_of_any_side_effect_are_preloaded(script, source, libraries):
    script("import lightning", name="model.py")
    script("import os\nos.environ['OMP_NUM_THREADS'] = '1'", name="settings.py")
    script("from . import other", name="package/__init__.py")
    script("import torchmetrics", name="package/other.py")
    assert preloadable(make_job(script(source), JobOptions()), {"PYTHONPATH": ""}) == libraries


@pytest.mark.parametrize(
    "before",
    [
        "try:\n    import yaml\nexcept ImportError:\n    change()",
        "try:\n    import yaml\nexcept change():\n    pass",
        "try:\n    import yaml\nexcept ImportError:\n    pass\nelse:\n    change()",
        "try:\n    import yaml\nfinally:\n    change()",
        "class Settings:\n    change()",
        "class Settings(change()): ...",
        "class Settings(metaclass=change): ...",
        "class Base:\n    def __init_subclass__(cls): change()\nclass Settings(Base): ...",
        "class Base:\n    __init_subclass__ = change\nclass Settings(Base): ...",
        "import enum\nclass Mode(enum.Enum):\n    A = 1\n    def __init__(self, value): change()",
        "@change\nclass Settings: ...",
        "@change\ndef main(): ...",
        "import functools\n@functools.partial(change)\ndef main(): ...",
        "def main(threads=change()): ...",
        "def main(*, threads: change()): ...",
        "def main() -> change(): ...",
        "main = lambda threads=change(): 0",
        "Path = change\nhere = Path()",
        "from changes import change as range\nsizes = range()",
        "from changes import *\nsizes = range()",
        "import logging\nif logging:\n    logging = change\nlog = logging.getLogger()",
        "TYPE_CHECKING = True\nif TYPE_CHECKING:\n    change()",
        "from typing import TYPE_CHECKING\nif not TYPE_CHECKING:\n    change()",
        "import sys\nwas_imported = 'torch' in sys.modules",
        "import rich",
        "import code",
        "import spread.part",
        "from listed import *",
        "import compiled.part",
        "from lazy import anything",
    ],
)
def test_whatever_runs_before_the_import_is_read(script, before):
    script("def change(*arguments): ...", name="changes.py")
    script("__all__ = ['part']", name="listed/__init__.py")
    script("", name="compiled/__init__.py")
    script("def __getattr__(name): ...", name="lazy.py")
    for name in ("rich.py", "code.py", "spread/part.py", "listed/part.py", "compiled/part.so"):
        script("import os\nos.environ['OMP_NUM_THREADS'] = '1'", name=name)
    source = "from changes import change\n{}\nimport torch"
    assert preloadable(make_job(script(source.format("")), JobOptions()), {"PYTHONPATH": ""}) == []
    assert preloadable(make_job(script(source.format(before)), JobOptions()), {"PYTHONPATH": ""}) is None


@pytest.mark.parametrize(("declaration", "libraries"), [(b"# coding: latin-1", []), (b"", None)])
def test_a_script_that_python_cannot_decode_is_left_to_python(tmp_path, declaration, libraries):
    (tmp_path / "job.py").write_bytes(declaration + b"\nimport torch\n\n# na\xefve\n")
    assert preloadable(make_job(tmp_path / "job.py", JobOptions()), {"PYTHONPATH": ""}) == libraries


@pytest.mark.parametrize(
    ("package", "options", "libraries"),
    [
        ("", "", ["pytest"]),
        ("", "launcher='script'", None),
        ("print()", "", None),
        ("", "args=[__import__('noisy').Value()]", None),
    ],
)
def test_what_runs_before_a_function_is_read(pytester, package, options, libraries):
    test = f"""
        from ddp_repro.running.building import make_job
        from ddp_repro.running.options import JobOptions
        from ddp_repro.launching.preloads import preloadable

        def work(*arguments):
            print()
            import torch

        def test():
            assert preloadable(make_job(work, JobOptions({options})), {{"PYTHONPATH": ""}}) == {libraries}
    """
    pytester.makepyfile(
        **{"suite/__init__": package, "suite/test_it": test, "noisy": "print()\nclass Value: ..."}
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("source", "variables"),
    [
        ("os.environ['A'] = os.environ['B']", ["A"]),
        ("def main():\n    environ.setdefault('A', '1')\n    del os.environ['B']", ["A", "B"]),
        ("os.environ.update(A='1')\nos.putenv('B', '1')", ["A", "B"]),
        ("for name in ['A', 'B']:\n    os.environ[name] = '1'", ["A", "B"]),
        ("def main():\n    from package import settings", ["C"]),
        ("print(os.environ.get('A'), {}.pop('B'))", []),
    ],
)
def test_the_variables_that_a_job_may_change_are_found(script, source, variables):
    script("from . import deeper", name="package/settings.py")
    script("os.environ |= {'C': '1'}", name="package/deeper.py")
    assert assigned_variables(make_job(script(source), JobOptions()), {"PYTHONPATH": ""}) == variables


@pytest.mark.parametrize(
    ("conftest", "is_warm"),
    [
        ("os.environ['SOME_FLAG'] = '1'\nos.environ.setdefault('OTHER_FLAG', '1')", True),
        pytest.param("sys.path.insert(0, os.path.dirname(__file__))", True, marks=pytest.mark.slow),
        pytest.param("os.environ['SOME_FLAG'] = os.environ.get('RANK', '')", False, marks=pytest.mark.slow),
    ],
)
def test_a_conftest_that_a_rank_runs_is_read(pytester, conftest, is_warm):
    pytester.makeconftest(f"import os, sys\n{conftest}\nimport torch\ntorch.manual_seed(0)")
    pytester.makepyfile(f"""
        import os, psutil, pytest

        @pytest.mark.on_ranks(1)
        def test():
            assert psutil.Process().cmdline()[-1].endswith("serve.py") == {is_warm}
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_pytest_is_preloaded_for_a_test_whatever_it_imports_first(pytester):
    pytester.makepyfile(
        model="import torch\nprint('a side effect')",
        test_it="""
        import model
        from ddp_repro.running.building import make_job
        from ddp_repro.running.options import JobOptions
        from ddp_repro.launching.preloads import preloadable

        def test():
            assert preloadable(make_job(test, JobOptions()), {"PYTHONPATH": ""}) == ["pytest"]
        """,
        torch="",
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
