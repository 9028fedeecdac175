"""Whether given versions have a bug. Only a run makes a version safe."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from packaging.version import Version

from ..catalogue.ranges import known, outside, within
from ..catalogue.record import Bug
from ..catalogue.results import Run


class Exposure(NamedTuple):
    state: Literal["affected", "safe", "unmeasured"]
    reason: str = ""
    """Why it is unmeasured."""
    conditions: tuple[str, ...] = ()
    """What the state takes for granted about packages other than the one at fault."""
    run: Run | None = None


def exposure(bug: Bug, name: str, runs: Sequence[Run], versions: Mapping[str, str]) -> Exposure:
    """Of one case. `versions` has a package at fault, and any others that are known."""
    cases = [case for case in bug.cases_named(name) if case.package in versions]
    at_fault = list(dict.fromkeys(case.package for case in cases))
    needs = {other: wanted for other, wanted in bug.record.needs.items() if other not in at_fault}
    if unmet := outside(versions, known(needs, versions)):
        return Exposure("unmeasured", f"the repro needs {', '.join(unmet)}")
    applying = [case for case in cases if within(versions, known(case.affects, versions))]
    ranges = {**needs, **(applying[0].affects if applying else {})}
    conditions = tuple(other + wanted for other, wanted in ranges.items() if other not in at_fault and wanted)
    judged = [run for run in runs if run.case == name and run.result != "untestable"]
    # One package is enough to be affected, but each must have been run to be safe.
    for package in [applying[0].package] if applying else at_fault:
        release = Version(Version(versions[package]).public)
        same = [run for run in judged if Version(run.versions[package]) == release]
        # With other companions, the same release may behave otherwise.
        agreeing = [run for run in same if (run.result == "shows") == bool(applying)]
        if not agreeing:
            reason = f"{package} {versions[package]} was not run" + (" with such companions" if same else "")
            return Exposure("unmeasured", reason, conditions)
    return Exposure("affected" if applying else "safe", "", conditions, agreeing[-1])
