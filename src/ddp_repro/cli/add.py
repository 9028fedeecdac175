from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import UsageError
from .measure import measure
from .options import subject_of
from .output import print_text
from .run import run

if TYPE_CHECKING:
    from ..outcomes.model import Outcome
    from ..running.options import JobOptions


@click.command()
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--id", "bug_id", required=True, metavar="NAME", help="Names the behaviour: lost_remainder.")
@click.option("--title", required=True, metavar="TEXT", help="What the user sees, in one sentence.")
@click.option("--url", metavar="URL", help="The public report.")
@click.option("--package", metavar="NAME", help="The one at fault. By default Lightning, or else torch.")
@click.option("--from", "first", metavar="A", help="The first release to measure; the oldest by default.")
@click.option("--to", "last", metavar="B", help="The last release to measure; the newest by default.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="repros",
    help="The catalogue to add it to; repros by default.",
)
@click.pass_context
def add(context: click.Context, /, script: Path, bug_id: str, folder: Path, **given: Any) -> Any:
    """Turn a script from shrink into a known bug.

    It runs the script as its `# Run:` line says, writes the record and a test, and measures the releases.
    """
    from ..catalogue.entry import new_files, new_record, package_at_fault, write_entry
    from ..catalogue.record import Launch, has_record
    from ..outcomes.report import headline

    new_files(folder, bug_id)
    if has_record(script):
        raise UsageError(f"{script} is a known bug already: use `ddp-repro measure {script}`")
    if not given["title"].strip():
        raise UsageError("--title is empty")
    source = script.read_text(encoding="utf-8-sig")
    options, outcome, imported = _tried(script, source)
    launcher, nodes = options.launcher_and_nodes(for_function=False)
    env = {name: str(value) for name, value in (options.env or {}).items()}
    launch = Launch(None if launcher == "script" else launcher, nodes, env, tuple(map(str, options.args)))
    package = package_at_fault(given["package"], imported)
    needs = {**dict.fromkeys(sorted(imported), ""), package: f">={given['first']}" if given["first"] else ""}
    record = new_record(outcome, launch, package, needs, given["title"], given["url"])
    entry, test = write_entry(folder, bug_id, source, record)
    print_text(f"The script {headline(outcome)}\nWrote {entry} and {test}.")
    return context.invoke(
        measure, names=(str(entry),), package=package, first=given["first"], last=given["last"]
    )


def _tried(script: Path, source: str) -> tuple[JobOptions, Outcome, set[str]]:
    """How the script is started, how it went in an empty folder, and the packages that it imports."""
    from ..running.execute import execute
    from ..scratch import scratch_folder
    from ..shrinking.program import parsed
    from ..shrinking.script import packages_of, words_for_run

    words = run.make_context("run", [str(script.absolute()), *words_for_run(source)]).params
    subject = subject_of(
        **{name: value for name, value in words.items() if name not in ("strict", "as_json")}
    )
    if subject.options.max_steps:
        raise UsageError("a known bug cannot use --max-steps: make the script itself stop early")
    with scratch_folder() as folder:
        outcome = execute(replace(subject, options=replace(subject.options, cwd=str(folder))))
    return subject.options, outcome, packages_of(parsed(source, script), subject.interpreter)
