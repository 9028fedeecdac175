"""Runs every release in a range."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..environments.releases import Release
from .step import Step
from .stepper import Stepper

_INSTALLED_AHEAD = 2


def scan(stepper: Stepper, releases: Sequence[Release]) -> list[Step]:
    """One step at a time, since jobs may want all of the machine; the next installs happen meanwhile."""
    candidates = [stepper.candidate(release) for release in releases]
    with ThreadPoolExecutor(1) as installer:
        provisions = [installer.submit(candidate.provide) for candidate in candidates[:_INSTALLED_AHEAD]]
        steps = []
        try:
            for index, candidate in enumerate(candidates):
                provisions += (installer.submit(c.provide) for c in candidates[len(provisions) :][:1])
                note = f" ({index + 1} of {len(candidates)})"
                steps.append(stepper.step(replace(candidate, provide=provisions[index].result), note=note))
        finally:
            installer.shutdown(cancel_futures=True)
    return steps
