import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from .options import job_options, print_json, subject_of


@click.command()
@job_options
def run(as_json: bool, **options: Any) -> int:
    """Run a script, a module, a console script or a known bug.

    Exits with 0 if every rank passed, 1 if not, and 2 for a wrong call.
    """
    from ..outcomes.report import report
    from ..run import run
    from ..subject import with_provision

    subject = subject_of(**options)
    provision = subject.provide_for_one_run()
    with tempfile.TemporaryDirectory(prefix="ddp-repro-") if subject.trial else nullcontext() as scratch:
        outcome = run(subject.job(provision, Path(scratch) if scratch else None))
    outcome = with_provision(outcome, provision, subject.pins)
    verdict = subject.verdict(outcome)
    if as_json:
        print_json({**outcome.as_json(), "verdict": verdict and verdict.kind})
    else:
        click.echo(report(outcome, whole_output=True) + (f"\n\nverdict: {verdict}" if verdict else ""))
    return 0 if outcome.status == "passed" else 1
