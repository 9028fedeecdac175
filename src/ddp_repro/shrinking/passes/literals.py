"""Writes down what a run showed: configuration as literals, data as random tensors, models as one layer."""

import ast
import os
import re
from collections.abc import Iterator

from ..privacy import STAND_IN, Privacy
from ..program import Program
from ..scopes import imports_of, is_read, name_of, parameters_of
from ..syntax import (
    Edit,
    Function,
    around,
    changed,
    dotted,
    last_name,
    mark_of,
    new_expression,
    new_statements,
    rewritten,
)
from ..tidying import merged_call
from ..trace import Trace

_SETTING = re.compile(
    r"(self\.)?(args|cfg|conf|config|flags|hparams|opts?|options)\b[\w.\[\]']+$", re.IGNORECASE
)
_LONGEST_LITERAL, _LONGEST_SETTING = 100, 400
_READS_ARGUMENTS = ("hydra", "click", "typer", "rich_click")
_PARTS_OF_A_CLI = ("model", "datamodule", "trainer")
_FEW_SAMPLES = 64
# The second has buffers, which DDP sends in each forward pass.
_SMALLEST_MODELS = ("__ref__('torch.nn', 'Linear')(1, 1)", "__ref__('torch.nn', 'BatchNorm1d')(1)")


def constructions(program: Program, trace: Trace, privacy: Privacy) -> Iterator[Edit]:
    """Plain calls in place of Hydra's `instantiate` and of LightningCLI."""
    for node in program.nodes():
        if not isinstance(node, ast.Call):
            continue
        if source := trace.only("built", node):
            made = privacy.cleared(new_expression(source))
            keywords = [each for each in node.keywords if not (each.arg or "").endswith("_")]
            yield {node: merged_call(made, node.args[1:], keywords) if isinstance(made, ast.Call) else made}
        elif sources := list(filter(None, trace.sources["cli"].get(node, ()))):
            yield from _without_cli(node, ast.Module(new_statements(sources[0]), []), program, privacy)
        elif (source := trace.only("value", node)) and source.startswith("[__ref__"):
            yield {node: privacy.cleared(new_expression(source))}  # objects that a loop built


def _without_cli(call: ast.Call, plain: ast.Module, program: Program, privacy: Privacy) -> Iterator[Edit]:
    statement = program.parents[call]
    if isinstance(statement, ast.Expr | ast.Assign | ast.Return):
        edit: Edit = {statement: [privacy.cleared(each) for each in plain.body]}
        names = {dotted(target) for target in getattr(statement, "targets", ())}
        for node in program.parents:
            if (
                isinstance(node, ast.Attribute)
                and dotted(node.value) in names
                and node.attr in _PARTS_OF_A_CLI
            ):
                edit[node] = ast.Name(node.attr, node.ctx)
        yield edit


def entry_points(program: Program, trace: Trace, privacy: Privacy) -> Iterator[Edit]:
    """A function that a decorator gives its arguments gets them as defaults."""
    for path, tree in program.trees.items():
        origins = {name_of(alias): origin for alias, origin in imports_of(tree)}
        read = {key for key, nodes in program.scopes[path].variables.items() if any(map(is_read, nodes))}
        for function in (node for node in tree.body if isinstance(node, Function)):
            roots = (name.partition(".")[0] for name in _decorators_of(function))
            apps = _apps_of(function) if function in trace.ran else set()
            if apps or any(origins.get(root, "").partition(".")[0] in _READS_ARGUMENTS for root in roots):
                used = [each for each in parameters_of(function) if (function, each.arg) in read]
                sources = (next(iter(trace.sources["value"].get(each, ())), None) for each in used)
                defaults = [privacy.cleared(new_expression(source or "None")) for source in sources]
                arguments = changed(function.args, args=used, defaults=defaults, kwarg=None)
                plain = changed(function, decorator_list=[], args=arguments)
                yield {**_in_place_of(apps, function, tree), function: plain}


def _decorators_of(function: Function) -> list[str]:
    return [dotted(getattr(each, "func", each)) for each in function.decorator_list]


def _apps_of(function: Function) -> set[str]:
    """The Typer apps or click groups of which it is a command."""
    owners = {name.removesuffix(".command") for name in _decorators_of(function) if name.endswith(".command")}
    return owners.difference(_READS_ARGUMENTS)


def _in_place_of(apps: set[str], command: Function, tree: ast.Module) -> Edit:
    """The command is called instead of its app, whose other commands go."""
    edit: Edit = {node: None for node in tree.body if isinstance(node, Function) and _apps_of(node) & apps}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and dotted(node.func) in apps:
            edit[node] = new_expression(f"{command.name}()")
    return edit


def values(program: Program, trace: Trace, privacy: Privacy) -> Iterator[Edit]:
    """Each largest expression that had one value throughout."""

    def within(parent: ast.AST) -> Iterator[Edit]:
        for node in ast.iter_child_nodes(parent):
            source = trace.only("value", node) if isinstance(node, ast.expr) else None
            if mark_of(node) in program.anchors.frozen and isinstance(node, ast.expr):
                continue
            if mark_of(node) in program.anchors.tested and not (source and _is_a_setting(node)):
                source = None
            literal = _literal_for(node, parent, new_expression(source)) if source else None
            if literal and privacy.is_public(literal):
                yield {node: privacy.cleared(literal)}
            else:
                yield from within(node)

    for tree in program.trees.values():
        yield from within(tree)


def _is_a_setting(node: ast.AST) -> bool:
    """And so nothing that the job works out."""
    text, names = ast.unparse(node), {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return bool(_SETTING.match(text)) or (names == {"sys"} and "sys.argv" in text)


def _literal_for(node: ast.AST, parent: ast.AST, literal: ast.expr) -> ast.expr | None:
    if isinstance(parent, ast.Expr) or not any(isinstance(each, ast.Name) for each in ast.walk(node)):
        return None
    if isinstance(parent, ast.keyword) and parent.arg is None:
        mapping = literal.args[0] if isinstance(literal, ast.Call) and literal.args else literal
        return mapping if isinstance(mapping, ast.Dict) else None
    if isinstance(parent, ast.Call) and node is parent.func:
        return literal
    if isinstance(literal, ast.Constant | ast.UnaryOp):
        # A call that returns nothing is there for what it does.
        is_nothing = (
            isinstance(node, ast.Call) and ast.unparse(literal) == "None" and last_name(node) != "get"
        )
        return None if is_nothing else literal
    is_changed_in_place = isinstance(node, ast.Name) or (
        node is getattr(parent, "value", None) and isinstance(parent, ast.Attribute | ast.Subscript)
    )
    is_an_object = isinstance(literal, ast.Call) and last_name(literal) not in ("__ref__", "float")
    longest = _LONGEST_SETTING if _is_a_setting(node) else _LONGEST_LITERAL  # it stands for a file
    if is_changed_in_place or is_an_object or len(ast.unparse(literal)) > longest:
        return None
    return literal


def paths(program: Program) -> Iterator[Edit]:
    """A job that only writes to a path can write anywhere."""
    for node in program.nodes():
        match node:
            case ast.Constant(str(text)) if os.path.isabs(text) and not isinstance(
                program.parents[node], ast.JoinedStr
            ):
                yield {node: ast.Constant(STAND_IN)}


def datasets_in_use(program: Program, trace: Trace, privacy: Privacy) -> Iterator[Edit]:
    """Where a loader is given one, since all that led up to it can then go."""
    for node in program.nodes():
        call = next(each for each in around(node, program.parents) if not isinstance(each, ast.keyword))
        is_given = isinstance(call, ast.Call) and last_name(call).endswith(("Loader", "Sampler", "Trainer"))
        if is_given and not _is_shared(node, program):
            yield from _random_datasets(node, trace, privacy)


def _is_shared(node: ast.AST, program: Program) -> bool:
    """A variable that is read in several places is better replaced where it gets its value."""
    uses = (
        nodes for scopes in program.scopes.values() for nodes in scopes.variables.values() if node in nodes
    )
    return sum(map(is_read, next(uses, ()))) > 1


def datasets_made(program: Program, trace: Trace, privacy: Privacy) -> Iterator[Edit]:
    """The last first, since a later one is often made from an earlier one."""
    for node in reversed(list(program.nodes())):
        yield from _random_datasets(node, trace, privacy) if isinstance(node, ast.Call) else ()


def _random_datasets(node: ast.AST, trace: Trace, privacy: Privacy) -> Iterator[Edit]:
    for source in list(filter(None, trace.sources["dataset"].get(node, ())))[:1]:
        yield from ({node: samples} for samples in _fewer_first(source, privacy))


def datamodules(program: Program, trace: Trace, privacy: Privacy) -> Iterator[Edit]:
    """A loader of random samples, in place of the LightningDataModule that `fit` is given."""
    for call in program.nodes():
        if isinstance(call, ast.Call) and last_name(call) == "fit":
            for part in (*call.args, *call.keywords):
                is_named = isinstance(part, ast.keyword)
                node = part.value if isinstance(part, ast.keyword) else part
                for source in list(filter(None, trace.sources["datamodule"].get(node, ())))[:1]:
                    for loader in _fewer_first(source, privacy):
                        yield {part: ast.keyword("train_dataloaders", loader) if is_named else loader}


def _fewer_first(source: str, privacy: Privacy) -> Iterator[ast.expr]:
    """Each also with the same samples on every rank, as real data has them."""
    samples = _with_public_keys(new_expression(source), privacy)
    calls = [node for node in ast.walk(samples) if isinstance(node, ast.Call)]
    counts = [call.args[0] for call in calls if last_name(call) == "range"]
    fewer: Edit = {
        each: ast.Constant(_FEW_SAMPLES) for each in counts if ast.literal_eval(each) > _FEW_SAMPLES
    }
    generator = ast.keyword("generator", new_expression("__ref__('torch', 'Generator')().manual_seed(i)"))
    seeded: Edit = {
        call: changed(call, keywords=[*call.keywords, generator])
        for call in calls
        if ast.unparse(call.func) in ("__ref__('torch', 'randn')", "__ref__('torch', 'randint')")
    }
    seeded.update({node: ast.Name("i", ast.Store()) for node in ast.walk(samples) if name_of(node) == "_"})
    for count in [fewer, {}] if fewer else [{}]:
        yield rewritten(samples, count)
        yield rewritten(samples, {**count, **seeded})


def _with_public_keys(samples: ast.expr, privacy: Privacy) -> ast.expr:
    """The keys of a sample are names, which a library may have chosen."""
    keys = (key for node in ast.walk(samples) if isinstance(node, ast.Dict) for key in node.keys if key)
    odd = (key for key in keys if not str(getattr(key, "value", "")).isidentifier())
    return rewritten(samples, {key: privacy.cleared(key) for key in odd})


def tensors(program: Program, trace: Trace) -> Iterator[Edit]:
    """The calls that make a tensor or an array, always of one shape, from no variable that holds one."""
    for node in program.free_nodes():
        source = trace.only("tensor", node) if isinstance(node, ast.Call) else None
        if source and not (isinstance(program.parents[node], ast.Expr) or last_name(node).startswith("rand")):
            variables = (each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
            if not any(each in trace.sources["tensor"] for each in variables):
                yield {node: new_expression(source)}


def models(program: Program, trace: Trace) -> Iterator[Edit]:
    """One layer in place of a model that the program builds."""
    own = {node.name for node in program.parents if isinstance(node, ast.ClassDef | Function)}
    for node in program.free_nodes():
        if isinstance(node, ast.Call) and node in trace.sources["module"]:
            is_large = last_name(node) in own or (last_name(node) == "Sequential" and len(node.args) > 2)
            is_loaded = last_name(node).startswith("from_") or last_name(node).startswith("resnet")
            if (is_large or is_loaded) and not isinstance(program.parents[node], ast.Expr):
                fitting = list(filter(None, trace.sources["module"][node]))[:1]
                for source in [*fitting, *_SMALLEST_MODELS]:
                    yield {node: new_expression(source)}
