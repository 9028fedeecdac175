"""Runs every release in a range."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from queue import SimpleQueue

from ..environments.releases import Release
from .step import Step
from .stepper import Stepper

_INSTALLED_AHEAD = 2


def scan(stepper: Stepper, releases: Sequence[Release], jobs: int) -> list[Step]:
    """`jobs` steps at a time; the next installs happen meanwhile."""
    candidates = [stepper.candidate(release) for release in releases]
    idle: SimpleQueue[Stepper] = SimpleQueue()
    for each in (stepper, *map(stepper.sibling, range(1, jobs))):
        idle.put(each)

    def run_step(index: int, on: Stepper) -> Step:
        try:
            wait(provisions[index : index + 1])
            installed = (p.result() for p in provisions[index + 1 :][:1] if p.done() and not p.exception())
            following = next(installed, None) if jobs == 1 else None  # several jobs leave no core idle
            candidate = replace(candidates[index], provide=provisions[index].result, next_provision=following)
            return on.step(candidate, note=f" ({index + 1} of {len(candidates)})")
        finally:
            idle.put(on)

    with ThreadPoolExecutor(1) as installer, ThreadPoolExecutor(jobs) as runners:
        provisions = [installer.submit(candidate.provide) for candidate in candidates[:_INSTALLED_AHEAD]]
        steps: list[Future[Step]] = []
        try:
            for index in range(len(candidates)):
                free = idle.get()
                for step in steps:
                    if step.done():
                        step.result()  # a wrong call ends the scan at once
                provisions += (installer.submit(c.provide) for c in candidates[len(provisions) :][:1])
                steps.append(runners.submit(run_step, index, free))
            return [step.result() for step in steps]
        except BaseException:
            stepper.interrupted.set()
            raise
        finally:
            installer.shutdown(cancel_futures=True)
