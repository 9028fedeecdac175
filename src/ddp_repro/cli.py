"""The command line. Each command imports what it needs, so that --help is instant."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from .errors import HarnessError, UsageError

_MATRIX_FILE = click.option(
    "--file",
    "file",
    type=click.Path(path_type=Path),
    default="matrix.yaml",
    show_default=True,
    help="The matrix.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ddp-repro")
def commands() -> None:
    """Run distributed PyTorch jobs on real ranks, and tell what happened on each."""


@commands.command()
@click.argument("words", nargs=-1, metavar="TARGET [-- SCRIPT ARGS]")
@click.option("-m", "module", metavar="MODULE", help="Run a module, as python -m does.")
@click.option("--launcher", metavar="NAME", help="script (default), env, torchrun or slurm.")
@click.option("--nodes", metavar="4,2", help="Processes per node, all on this machine.")
@click.option("--ranks", type=int, metavar="N", help="Short for --launcher env --nodes N.")
@click.option("--env", multiple=True, metavar="K=V", help="Set a variable in the job; repeatable.")
@click.option("--timeout", type=float, metavar="S", help="Deadline in seconds: 300, or 180 for a bug.")
@click.option("--backend", type=click.Choice(["gloo", "nccl"]), help="For bugs: nccl runs the --gpu form.")
@click.option("--python", metavar="PATH", help="The ranks' interpreter; it is never modified.")
@click.option("--case", metavar="NAME", help="For bugs: which case to run, if not the first.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def run(words: tuple[str, ...], module: str | None, as_json: bool, **given: Any) -> int:
    """Run a script, a module, a console script or a known bug.

    Exits with 0 if every rank passed, 1 if not, and 2 for a wrong call.
    """
    from .outcomes.report import report
    from .targets import run_target

    if not (words or module):
        raise UsageError("name a script, a bug or -m MODULE")
    target, *args = (f"-m {module}", *words) if module else words
    given.update(nodes=_layout(given["nodes"]), env=_variables(given["env"]), args=args or None)
    outcome, verdict = run_target(target, {name: value for name, value in given.items() if value is not None})
    if as_json:
        click.echo(json.dumps({**outcome.as_json(), "verdict": verdict and verdict.kind}, indent=2))
    else:
        click.echo(report(outcome, whole_output=True) + (f"\n\nverdict: {verdict}" if verdict else ""))
    return 0 if outcome.status == "passed" else 1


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


@commands.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def list_bugs(as_json: bool) -> None:
    """List the known bugs."""
    from .catalogue.index import bug_ids, find_bug

    bugs = [
        {"id": bug.id, "title": bug.record.title, "url": bug.record.url, "cases": bug.case_names}
        for bug in map(find_bug, bug_ids())
    ]
    lines = (f"{bug['id']:<24}{bug['title']}" for bug in bugs)
    click.echo(json.dumps({"bugs": bugs}, indent=2) if as_json else "\n".join(lines))


@commands.group()
def matrix() -> None:
    """Work with a checkout's matrix.yaml."""


@matrix.command()
@_MATRIX_FILE
@click.option("--floating", is_flag=True, help="Those that take the latest releases, instead of the pinned.")
def names(file: Path, floating: bool) -> None:
    """Print the environments' names as a JSON list."""
    from .environments.matrix import read_matrix

    environments = read_matrix(file).environments
    click.echo(json.dumps([name for name, each in environments.items() if each.floats == floating]))


@matrix.command()
@_MATRIX_FILE
@click.argument("name")
@click.argument("folder", type=click.Path(path_type=Path))
def install(file: Path, name: str, folder: Path) -> None:
    """Make FOLDER a virtual environment with the packages of environment NAME."""
    from .environments.install import create
    from .environments.matrix import read_matrix

    create(read_matrix(file).named(name), folder)


@matrix.command()
@_MATRIX_FILE
def develop(file: Path) -> None:
    """Install the development dependencies here, at the default environment's versions."""
    from .environments.install import develop
    from .environments.matrix import read_matrix

    found = read_matrix(file)
    develop(found.named(found.default))


def main() -> int:
    try:
        return int(commands.main(standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _complain(error.format_message(), 2)
    except UsageError as error:
        return _complain(str(error), 2)
    except HarnessError as error:
        return _complain(str(error), 1)
    except click.Abort:
        return _complain("interrupted", 130)


def _complain(message: str, code: int) -> int:
    print(f"ddp-repro: {message}", file=sys.stderr)
    return code
