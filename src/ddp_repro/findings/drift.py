"""Says why replicas drifted apart, and finds the user's line that is likeliest to be the cause."""

import ast
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..history.audit import Check, Optimizer, Parameter, Replica
from ..history.source import rank_conditions
from ..outcomes.model import Frame, Stack
from ..outcomes.syntax import nodes_of

_HARMLESS_ON_THE_MODULE = re.compile(
    r"state_dict|parameters|modules|buffers|^(train|eval|to|cuda|cpu|save.*)$"
)
_SETS_RATES = re.compile(r"(sched|lr).*\.step\(|\[.lr.\] [*/+-]?= |lr=")
_CHANGES_WEIGHTS = re.compile(
    r"load_state_dict|\.data\b|nn\.init|reset_parameters|\.apply\(|[a-z]_\(|weight_decay"
)
_CHANGES_GRADIENTS = re.compile(r"\.grad\b|clip_grad|zero_grad")
_SCHEDULES_BY_A_VALUE = re.compile(r"sched.*\.step\([^)]")
_UNFREEZES = re.compile(r"requires_grad = True|requires_grad_\((True)?\)|\.unfreeze\w*\(|Finetuning\(")
_STOPS_SYNCING = re.compile(r"no_sync\b|no_backward_sync|require_backward_grad_sync")


class Drift(NamedTuple):
    parameters: list[Parameter]
    """Those that differed first."""
    total: int
    """How many differ in the end."""
    checks: tuple[Check, Check] | None
    """None if they differed before the optimizer's first step."""
    equal_in: int
    """The last step after which they were seen to be equal."""
    ranks: list[int]


def explain(
    drift: Drift, optimizer: Optimizer, replica: Replica | None, rates_differ: bool
) -> tuple[str, Stack]:
    wrapped_at, stepped_at = replica.stack if replica else (), optimizer.stepped_at or optimizer.stack
    near = (*wrapped_at, *optimizer.stack, *stepped_at)
    role, checks = drift.parameters[0].role, drift.checks or ()
    if role == "outside" and replica:
        return "DDP does not hold it. Make it part of the module before that is wrapped.", optimizer.stack
    if role == "outside" and not checks:
        return (
            "Each rank made its own. Wrap the model in DistributedDataParallel, or broadcast them.",
            optimizer.stack,
        )
    if role == "added":
        return "It was added after DDP wrapped the model. Add it before that.", wrapped_at
    if not checks:
        cure = "It was changed after DDP had copied rank 0's weights. Load or initialise it before wrapping."
        return cure, _line(near, _on_some_ranks(_CHANGES_WEIGHTS)) or wrapped_at
    if role == "frozen":
        cure = (
            "It was frozen when DDP wrapped the model, so its gradients are never averaged. "
            "Leave requires_grad on and give it a learning rate of 0, or wrap the model again."
        )
        return cure, _line(near, _matching(_UNFREEZES)) or wrapped_at
    if rates_differ:
        return "That follows from the learning rates.", line_that_sets_rates(optimizer)
    if checks[0].gradients == checks[1].gradients:
        cure = (
            "The gradients are equal, so a rank skips the step, has other optimizer settings, "
            "or changes its weights by hand. Do the same on every rank."
        )
        return cure, _line(near, _on_some_ranks(_CHANGES_WEIGHTS)) or stepped_at
    if role == "outside":
        return "Nothing averages the gradients. Wrap the model in DistributedDataParallel.", optimizer.stack
    if not all(check.forwards[0] for check in checks):
        cure = (
            "The forward pass went round DDP, so no gradient was averaged. Call the wrapper, not its .module."
        )
        return cure, _line(near, _calls_the_module) or stepped_at
    if not all(check.forwards[1] for check in checks) and (
        unsynced := _line(near, _matching(_STOPS_SYNCING))
    ):
        return "Every forward pass of that step ran under no_sync. Run the last one outside it.", unsynced
    cure = (
        "The gradients differ: DDP did not average them, or they were changed afterwards. "
        "Let one backward pass through DDP make them, and change them alike on every rank."
    )
    return cure, _line(near, _on_some_ranks(_CHANGES_GRADIENTS)) or stepped_at


def line_that_sets_rates(optimizer: Optimizer) -> Stack:
    near = (*optimizer.stack, *optimizer.stepped_at)
    return (
        _line(near, _on_some_ranks(_SETS_RATES))
        or _line(near, _matching(_SCHEDULES_BY_A_VALUE))
        or optimizer.stack
    )


_Test = Callable[[ast.AST, Frame], bool]


def _line(near: Stack, test: _Test) -> Stack:
    """The only such line in the files of these frames. Among several, any one could mislead."""
    files = dict.fromkeys(frame.file for frame in near)
    found = {frame for file in files for node, frame in _statements(file) if test(node, frame)}
    return tuple(found) if len(found) == 1 else ()


def _statements(file: str) -> Iterator[tuple[ast.AST, Frame]]:
    nodes = nodes_of(file)
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    for node in nodes:
        for part in node.items if isinstance(node, ast.With) else [node]:
            if isinstance(node, ast.stmt) and not hasattr(part, "body") and not isinstance(node, ast.Match):
                around = (
                    each.name
                    for each in functions[::-1]
                    if each.lineno <= node.lineno <= (each.end_lineno or 0)
                )
                yield part, Frame(file, node.lineno, next(around, "<module>"))


def _matching(pattern: re.Pattern[str]) -> _Test:
    return lambda node, frame: bool(pattern.search(ast.unparse(node)))


def _on_some_ranks(pattern: re.Pattern[str]) -> _Test:
    def test(node: ast.AST, frame: Frame) -> bool:
        text = ast.unparse(node)
        return bool(pattern.search(text) and ("rank" in text or rank_conditions((frame,), ())))

    return test


def _calls_the_module(node: ast.AST, frame: Frame) -> bool:
    for each in ast.walk(node):
        match each:
            case ast.Call(ast.Attribute(_, "module")):
                return True
            case ast.Call(ast.Attribute(ast.Attribute(_, "module"), method)):
                if not _HARMLESS_ON_THE_MODULE.search(method):
                    return True
    return False
