"""The one way to run a job: provide its versions, run it, and check that it imported them."""

import math
from contextlib import ExitStack, suppress
from dataclasses import replace
from threading import Event
from typing import TextIO

import msgspec
from packaging.version import Version

from ..environments.provision import Provision
from ..environments.releases import Release
from ..errors import NotFaked, Unavailable
from ..launching.servers import Servers
from ..outcomes.gpus import not_faked
from ..outcomes.model import Cause, Outcome
from ..scratch import scratch_folder
from .building import IN_PLACE, Placement
from .run import run
from .subject import Subject


def execute(
    subject: Subject,
    provision: Provision | None = None,
    placement: Placement = IN_PLACE,
    *,
    servers: Servers | None = None,
    end_by: float = math.inf,
    interrupted: Event | None = None,
    next_step: tuple[Provision, Placement] | None = None,
    screen: TextIO | None = None,
) -> Outcome:
    """With no `provision`, the subject's own pins are provided.

    Ranks start warm if there are `servers`, which meanwhile import for `next_step`.
    `end_by` is a monotonic time that cuts the deadline short. The job's output goes to `screen` as it comes.
    """
    provision = provision or subject.provide_for_one_run()
    with ExitStack() as stack:
        if subject.trial and not (placement.folder or subject.options.cwd):
            placement = replace(placement, folder=stack.enter_context(scratch_folder()))
        job, next_job = subject.job(provision, placement), None
        if servers and next_step:
            with suppress(Unavailable):
                next_job = subject.job(*next_step)
        outcome = run(job, servers, end_by, interrupted, next_job, screen)
    if refusal := not_faked(outcome):
        raise NotFaked(refusal)
    if provision is None:
        return outcome
    unmet = tuple(str(need) for need in provision.needs if need.optional and need.name in outcome.versions)
    changes = provision.changes_from(provision.original)
    outcome = msgspec.structs.replace(outcome, changes=changes, unmet=unmet)
    for pin in subject.pins:
        if outcome.status == "passed" and (fault := import_fault(outcome, pin)):
            cause = Cause(None, "PinNotImported", fault)
            return msgspec.structs.replace(outcome, status="failed", cause=cause)
    return outcome


def import_fault(outcome: Outcome, pin: Release) -> str | None:
    """Why the outcome says nothing of that release. A job may well fail before it gets to the import."""
    imported = outcome.versions.get(pin.name)
    if imported is None:
        return f"the job never imported {pin.name}" if outcome.status == "passed" else None
    if Version(Version(imported).public) == Version(pin.version):
        return None
    return f"the job imported {pin.name} {imported}, not {pin.version}: it has a copy of its own"
