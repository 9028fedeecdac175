"""Tells findings as text, and what was checked for them."""

from collections.abc import Iterator
from textwrap import wrap

from .model import Finding, Outcome
from .parting import with_source

_MOST_FINDINGS = 8
_WIDTH = 108


def finding_lines(finding: Finding) -> Iterator[str]:
    what, _, cure = finding.message.partition("\n")
    yield from wrap(f"{finding.check}: {what}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    yield from (f"    {with_source(frame)}" for frame in finding.stack[-1:])
    yield from wrap(cure, _WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)


def finding_sections(outcome: Outcome) -> Iterator[str]:
    yield from ("\n".join(finding_lines(finding)) for finding in outcome.findings[:_MOST_FINDINGS])
    if more := outcome.findings[_MOST_FINDINGS:]:
        yield f"--json gives {len(more)} more findings"


def coverage(outcome: Outcome) -> str:
    """So that a job with no finding does not read as one with no fault."""
    checked = [f"checked for silent faults: {', '.join(outcome.checked)}"] if outcome.checked else []
    return "\n".join([*checked, *(f"not checked: {each}" for each in outcome.unchecked)])
