"""The options that say what to run, shared by run, bisect and scan."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ..errors import UsageError

if TYPE_CHECKING:
    from ..subject import Subject

Command = Callable[..., Any]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(
        lambda inner, decorate: decorate(inner), reversed(decorators), command
    )


job_options = together(
    click.argument("words", nargs=-1, metavar="TARGET [-- SCRIPT ARGS]"),
    click.option("-m", "module", metavar="MODULE", help="Run a module, as python -m does."),
    click.option("--launcher", metavar="NAME", help="script (default), env, torchrun or slurm."),
    click.option("--nodes", metavar="4,2", help="Processes per node, all on this machine."),
    click.option("--ranks", type=int, metavar="N", help="Short for --launcher env --nodes N."),
    click.option("--env", multiple=True, metavar="K=V", help="Set a variable in the job; repeatable."),
    click.option("--timeout", type=float, metavar="S", help="Deadline in seconds: 300, or 180 for a bug."),
    click.option(
        "--backend", type=click.Choice(["gloo", "nccl"]), help="For bugs: nccl runs the --gpu form."
    ),
    click.option("--share-gpu", is_flag=True, help="Put every rank on the first GPU."),
    click.option("--python", metavar="PATH", help="The ranks' interpreter; it is never modified."),
    click.option("--with", "pins", multiple=True, metavar="NAME==V", help="Run on this version; repeatable."),
    click.option("--case", metavar="NAME", help="For bugs: which case to run, if not the first."),
    json_option,
)


def subject_of(words: tuple[str, ...], module: str | None, **given: Any) -> Subject:
    from ..subject import named_on_command_line

    if not (words or module):
        raise UsageError("name a script, a bug or -m MODULE")
    target, *args = (f"-m {module}", *words) if module else words
    given.update(nodes=_layout(given["nodes"]), env=_variables(given["env"]), args=args or None)
    return named_on_command_line(target, {name: value for name, value in given.items() if value is not None})


def _layout(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(count) for count in text.split(",")]
    except ValueError:
        raise UsageError(f"bad layout {text!r}: give processes per node, such as 4,2") from None


def _variables(assignments: tuple[str, ...]) -> dict[str, str] | None:
    for assignment in assignments:
        if "=" not in assignment:
            raise UsageError(f"bad --env {assignment!r}: write NAME=VALUE")
    return dict(assignment.split("=", 1) for assignment in assignments) or None
