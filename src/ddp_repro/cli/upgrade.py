from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import UsageError, require_linux
from .options import copy_options, job_options, job_words, subject_of
from .output import print_json, print_text

if TYPE_CHECKING:
    from ..answers.upgrade import Upgrade
    from ..comparing.upgrade_report import UpgradeReport


@click.command()
@click.option("--from", "first", multiple=True, metavar="NAME==V", help="A version before; repeatable.")
@click.option("--to", "last", multiple=True, metavar="NAME==V", help="A version after; repeatable.")
@click.option(
    "--strict",
    is_flag=True,
    help="Exit with 1 if the job differs or fails; with no TARGET, if a bug is introduced or unmeasured.",
)
@copy_options
@job_options
def upgrade(
    first: tuple[str, ...],
    last: tuple[str, ...],
    strict: bool,
    as_json: bool,
    link: tuple[Path, ...],
    cold: bool,
    **options: Any,
) -> int:
    """Show what an upgrade changes in a job, and which known bugs it introduces, fixes and leaves.

    With no TARGET, nothing is run. A version that is not given defaults to what is installed.
    """
    from ..answers.upgrade import tell_upgrade, upgrade_as_json

    has_job = bool(options["words"] or options["module"])
    if not has_job and (
        link or cold or any(value not in (None, ()) for k, value in options.items() if k != "python")
    ):
        raise UsageError("name the job that these options are for, as in `upgrade train.py --to ...`")
    known = _known_bugs(first, last, options["python"], has_job, options["pins"])
    job = _run_job(first, last, link, cold, options) if has_job else None
    if as_json:
        print_json({**(upgrade_as_json(known) if known else {}), **(job.as_json() if job else {})})
    elif job:
        print_text(
            "\n".join(
                [*job.lines(), *(["", "Known bugs", *tell_upgrade(known, in_brief=True)] if known else [])]
            )
        )
    elif known:
        print_text("\n".join(tell_upgrade(known)))
    has_news = (
        not job.is_uneventful if job else known and (known.having("introduced") or known.having("unmeasured"))
    )
    return 1 if strict and has_news else 0


def _known_bugs(
    first: Sequence[str], last: Sequence[str], python: str | None, has_job: bool, common: Sequence[str]
) -> Upgrade | None:
    """A job may change any package. The catalogue then answers for those that it knows, if any."""
    from ..answers.upgrade import compare
    from ..answers.versions import only_known, two_sides
    from ..catalogue.index import all_bugs

    bugs = all_bugs()
    if has_job and (first or last):
        first, last = only_known(first, bugs), only_known(last, bugs)
        if not (first or last):
            return None
    return compare(bugs, *two_sides(first, last, bugs, python, only_known(common, bugs)))


def _run_job(
    first: Sequence[str], last: Sequence[str], links: Sequence[Path], cold: bool, options: dict[str, Any]
) -> UpgradeReport:
    from ..answers.versions import pins_in
    from ..comparing.question import Question
    from ..comparing.upgrade_report import UpgradeReport
    from ..comparing.upgrading import upgrade_job
    from ..environments.provision import find_pins
    from ..outcomes.secrets import Secrets

    require_linux()
    subject = subject_of(**options)
    if not subject.options.audit:
        raise UsageError("upgrade compares what the audit records, so it does not go with --no-audit")
    before, after = (find_pins(pins_in(side), subject.interpreter.python) for side in (first, last))
    found = upgrade_job(subject, before, after, Question("", cold=cold, links=links).comparing())
    shared = [*(word for link in links for word in ("--link", str(link))), *(["--cold"] if cold else [])]
    words = map(Secrets(os.environ.items(), sys.argv[1:]).hide, [*shared, *job_words(**options)])
    return UpgradeReport(found, list(words), subject.interpreter.versions)
