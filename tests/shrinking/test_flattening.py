"""A project prints the same as the one file that it is joined into."""

import subprocess
import sys

import pytest

from ddp_repro.running.options import JobOptions
from ddp_repro.shrinking.passes.flattening import flattened
from ddp_repro.shrinking.program import Program, marked

PROJECTS = {
    "one name in two modules": {
        "main.py": "import a, b\nname = 0\nprint(name, a.name, b.name, a.get(), b.get())",
        "a.py": "name = 1\ndef get(): return name",
        "b.py": "name = 2\ndef get(): return name",
    },
    "a local variable has the name": {
        "main.py": "import config\ndef f(rate):\n    return rate, config.rate\nprint(f(1))",
        "config.py": "rate = 2",
    },
    "a built-in is redefined": {
        "main.py": "from a import len as size\nprint(len('ab'), size('ab'))",
        "a.py": "def len(x): return 9",
    },
    "two libraries under one name": {
        "main.py": "import a\nimport json as codec\nprint(codec.__name__, a.name())",
        "a.py": "import pickle as codec\ndef name(): return codec.__name__",
    },
    "packages and relative imports": {
        "main.py": "import p.q.deep\nfrom p import far\nprint(p.q.deep.value, far)",
        "p/__init__.py": "print('p')\nfrom .near import value as far",
        "p/near.py": "print('near')\nvalue = 1",
        "p/q/deep.py": "from .. import near\nvalue = near.value + 1",
    },
    "a star": {"main.py": "from a import *\nprint(one, os.sep)", "a.py": "import os\none = 1"},
    "stars from two libraries": {
        "main.py": "from math import *\nimport a\nprint(pi, a.x)",
        "a.py": "from os import *\nx = sep",
    },
    "a library under another name, and a part of it": {
        "main.py": "import xml as x\nimport a\nprint(x.__name__, a.name)",
        "a.py": "import xml.dom\nname = xml.dom.__name__",
    },
    "the rest of a pattern": {
        "main.py": "import a\nrest = 1\nprint(rest, a.rest)",
        "a.py": "match {1: 2}:\n    case {**rest}: pass",
    },
    "a circle": {
        "main.py": "import a\nprint(a.make())",
        "a.py": "def make():\n    from b import B\n    return B().n\nclass A:\n    n = 1",
        "b.py": "from a import A\nclass B(A): pass",
    },
    "globals that change": {
        "main.py": "import a\ncount = 'mine'\na.count = 5\na.add()\nprint(a.count, count)",
        "a.py": "count = 0\ndef add():\n    global count\n    count += 1",
    },
    "names of classes and comprehensions": {
        "main.py": "import a\nx = 1\nclass C:\n    x = 2\n    def f(self): return x\n"
        "print(C.x, C().f(), [x for x in a.x])",
        "a.py": "x = [3]",
    },
    "a module as an object": {"main.py": "import a\nprint(getattr(a, 'on' + 'e'))", "a.py": "one = 1"},
    "main guards and futures": {
        "main.py": "import a\nprint(a.f(1))",
        "a.py": "from __future__ import annotations\ndef f(x: Later): return __name__\n"
        "if __name__ == '__main__':\n    print('no')",
    },
}
if sys.version_info >= (3, 14):
    PROJECTS["a t-string"] = {"main.py": "import a\nprint(t'{a.x} { {a.x} }'.values)", "a.py": "x = 1"}


def printed(script):
    return subprocess.run([sys.executable, "-B", script], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_the_joined_file_does_the_same(project, script, files):
    folder = project(files)
    paths = [folder / name for name in files]
    trees = {path: marked(path.read_bytes(), path, number) for number, path in enumerate(paths)}
    modules = {name[:-3].replace("/", ".").removesuffix(".__init__"): folder / name for name in [*files][1:]}
    (text,) = flattened(Program(paths[0], trees, JobOptions(), modules), folder).texts.values()
    assert printed(script(text, "alone/joined.py")) == printed(paths[0])
