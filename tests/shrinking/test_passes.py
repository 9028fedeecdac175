"""Whatever syntax a project has, each edit gives a program that can be written out, or is seen to be bad."""

import ast
import enum
import sys
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

from ddp_repro.catalogue.index import all_bugs
from ddp_repro.environments.interpreter import inspect_python
from ddp_repro.inrank.ddp_inrank.tracing import spelling
from ddp_repro.running.options import JobOptions
from ddp_repro.shrinking.fault import Lines, _own_check
from ddp_repro.shrinking.passes import cuts, inlining, literals
from ddp_repro.shrinking.passes.flattening import flattened
from ddp_repro.shrinking.privacy import Privacy
from ddp_repro.shrinking.program import Program, marked, marks_by_line
from ddp_repro.shrinking.script import script_text
from ddp_repro.shrinking.syntax import new_expression
from ddp_repro.shrinking.trace import Probed, Trace

PASSES = [
    *(
        cuts.descriptions,
        cuts.unused,
        cuts.statements,
        cuts.decorators,
        cuts.blocks,
        cuts.operands,
        cuts.sizes,
    ),
    *(inlining.variables, inlining.functions, inlining.parameters, inlining.objects),
    *(inlining.imports, inlining.imports_first, literals.paths),
    lambda program: cuts.options(program, Trace()),
    lambda program: cuts.numbers(program, 2),
]
ODD_SYNTAX = '''\
"""Doc."""
from __future__ import annotations
import os.path, json as codec
from os import *
from functools import wraps
total: int = 0
width = 10
async def fetch(url, /, *rest, depth=5, **more) -> None:
    async with url as a, rest as b:
        async for each in a:
            yield await each
class Box:
    size: int = 3
    def __init__(self, item, *, key=lambda x=4: x):
        global total
        total += 1
        self.item, (first, *others) = item, [1, 2, 3]
        del self.item
def outer(text):
    count = 0
    def inner():
        nonlocal count
        count += 1
    while (line := text.pop()) and not count: inner(); continue
    else: pass
    return f"{line!r:>{width}} /tmp/x {{}}" "\\d", b"/tmp/y", {**text, 3: [*text]}, text[1:9, ...]
match Box(outer([]), key=None):
    case Box(size=5) | [7, *_] if width > 8: print(-9)
    case {"a": 6, **rest}: pass
try: raise OSError from None
except (OSError, ValueError) as error: assert error, "message"
else: print({x: y for x, y in os.environ.items() if x})
finally: codec.dumps(os.path.sep)
RED = "\\033[31m"
print(f"{RED}!")
'''


def program_of(source):
    path = Path("/project/job.py")
    return Program(path, {path: marked(source.encode(), path, 0)}, JobOptions())


def check_every_edit(source):
    program = flattened(program_of(source), Path("/project"))
    compile(Probed(program).program.texts[program.entry], "", "exec")
    candidates = [program.edited(edit) for propose in PASSES for edit in propose(program)]
    viable = [each for each in candidates if each.can_be_written and not each.is_doomed(program)]
    for each in viable:
        marks_by_line(each.trees[each.entry], each.texts[each.entry])
    text = script_text(program, inspect_python(sys.executable), "python repro.py")
    assert marks_by_line(program.trees[program.entry], text)
    assert len({each.key for each in viable}) > 3


@pytest.mark.filterwarnings("ignore:.*invalid escape")
def test_odd_syntax():
    check_every_edit(ODD_SYNTAX)


@pytest.mark.parametrize("bug", all_bugs()[::44], ids=lambda bug: bug.id)
def test_real_scripts(bug):
    check_every_edit(bug.source)


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("{'rate': 0.001, 'name': 'resnet', 'size': 250000}", None),
        ("(3, 224, 224)", None),
        ("'Jane Roe'", "'x'"),
        ("71.25", "0.5"),
        ("78051120", "1"),
        ("[17, 45, 93, 28, 61]", "[1, 1, 1, 1, 1]"),
    ],
)
def test_only_what_the_configuration_holds_is_written_down(value, written):
    privacy = Privacy([], ["rate: 1e-3\nname: resnet\nsize: 250_000"], [], {}, Path("/project"))
    assert ast.unparse(privacy.cleared(new_expression(value))) == (written or value)


NEEDS_T_STRINGS = pytest.mark.skipif(sys.version_info < (3, 14), reason="no t-strings")


@pytest.mark.parametrize(
    ("source", "configuration"),
    [
        ("def connect(password: str = 'jane4roe'): pass", ""),
        ("print(os.getenv('DB_PASSWORD', 'jane4roe'))", ""),
        ("parser.add_argument('--api-key', type=str, default='jane4roe')", ""),
        ("login('jane4roe')", "wandb:\n  api_key: jane4roe  # mine"),
        ("login('jane4roe')", "[db]\npassword = jane4roe"),
        pytest.param("""print(t"/home/jane4roe/{load('/home/jane4roe/a')}")""", "", marks=NEEDS_T_STRINGS),
    ],
)
def test_private_texts_are_hidden(source, configuration):
    program = program_of(source)
    privacy = Privacy(program.texts.values(), [configuration], [], {}, Path("/project"))
    assert "jane4roe" not in privacy.without_private_texts(program).texts[program.entry]


def test_random_data_does_not_tell_the_largest_real_value():
    import torch

    numbers = torch.tensor([78051120])
    assert "780511" not in spelling.random_like([numbers, numbers.numpy()])


class Access(enum.Flag):
    READ = 1


@pytest.mark.parametrize("value", [Access(0), partial(dict, **{"lambda": 1, "top-k": 2})])
def test_a_spelled_value_is_python(value):
    def find(module, name):
        return getattr(sys.modules[module], name)

    assert repr(eval(spelling.literal(value), {"__ref__": find})) == repr(value)


def test_a_module_that_no_import_can_name_is_not_spelled(monkeypatch):
    module = ModuleType("my-model")
    module.Net = type("Net", (), {"__module__": "my-model"})
    monkeypatch.setitem(sys.modules, "my-model", module)
    with pytest.raises(spelling.Unspellable):
        spelling.literal(module.Net)


def test_an_error_on_the_line_of_an_except():
    program = program_of("try:\n    train()\nexcept torch.NoSuchError:\n    pass")
    lines = Lines(program, program.texts, {program.entry: program.entry})
    cause = SimpleNamespace(type="AttributeError", stack=[SimpleNamespace(file=program.entry, line=3)])
    assert not _own_check(cause, program, lines)


def test_a_statement_in_a_case_can_be_cut():
    program = program_of("match 1:\n    case 1:\n        print('spare')\n        int('x')\n")
    texts = [program.edited(edit).texts[program.entry] for edit in cuts.statements(program)]
    assert any("int('x')" in text and "spare" not in text for text in texts)


@pytest.mark.parametrize(("reader", "is_doomed"), [("", True), ("class Other(Base):", False)])
def test_an_attribute_is_missed_only_by_the_class_that_set_it(reader, is_doomed):
    source = f"class Net:\n  def build(self): self.decode = 1\n{reader}\n  def run(self): self.decode()\n"
    program = program_of(source)
    setting = program.trees[program.entry].body[0].body[0].body[0]
    assert program.edited({setting: None}).is_doomed(program) == is_doomed
