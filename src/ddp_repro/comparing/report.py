"""Tells the results of bisect and scan."""

from collections.abc import Sequence

from ..outcomes.phrases import name_changes
from .bisection import Boundary, Finding
from .sides import parse_tolerance
from .step import PASSED, Step

# Each repository, and what its tags put before a version.
_UPSTREAM = {
    "lightning": ("Lightning-AI/pytorch-lightning", ""),
    "lightning-fabric": ("Lightning-AI/pytorch-lightning", ""),
    "pytorch-lightning": ("Lightning-AI/pytorch-lightning", ""),
    "ray-lightning": ("ray-project/ray_lightning", "v"),
    "torch": ("pytorch/pytorch", "v"),
    "torchmetrics": ("Lightning-AI/torchmetrics", "v"),
}


def finding_as_json(package: str, finding: Finding) -> dict[str, object]:
    return {
        **_boundary_as_json(finding.boundary),
        "releases": [release.version for release in finding.releases],
        "symptom": _symptom(finding.boundary),
        "changes": finding.changes,
        "companions_explain": finding.companions_explain,
        "needs": [
            str(need) for step in (finding.boundary.before, finding.boundary.after) for need in step.needs
        ],
        "url": _comparison(package, finding.boundary, tagged=True)
        or f"https://pypi.org/project/{package}/{finding.boundary.after.label}/",
    }


def commits_as_json(package: str, commits: Boundary, title: str) -> dict[str, object]:
    url = _comparison(package, commits, tagged=False)
    return {**_boundary_as_json(commits), "commit_title": title, **({"url": url} if url else {})}


def _boundary_as_json(boundary: Boundary) -> dict[str, object]:
    untestable = [step.label for step in boundary.untestable]
    return {"before": boundary.before.label, "after": boundary.after.label, "untestable": untestable}


def _comparison(package: str, boundary: Boundary, tagged: bool) -> str | None:
    if package not in _UPSTREAM:
        return None
    repository, prefix = _UPSTREAM[package]
    ends = (prefix * tagged + step.label for step in (boundary.before, boundary.after))
    return f"https://github.com/{repository}/compare/{'...'.join(ends)}"


def _symptom(boundary: Boundary) -> str:
    before, after = boundary.before, boundary.after
    if before.number is not None and after.number is not None:
        return f"the number goes from {before.number:g} to {after.number:g}"
    shown = [step.behaviour for step in (after, before) if step.behaviour != PASSED]
    shown += (step.without_needs for step in (after, before) if step.without_needs)
    return shown[0].words


def tell_finding(package: str, finding: Finding) -> list[str]:
    lines = _tell_boundary(package, finding.boundary)
    if finding.companions_explain:
        lines.append(f"A companion explains the change, not {package} itself.")
    for step in (finding.boundary.before, finding.boundary.after):
        if step.without_needs:
            each = (f"{'an older' if need.too_new else 'a newer'} {need.name}" for need in step.needs)
            wanted = " and ".join(dict.fromkeys(each))
            lines.append(f"{step.label} needs {wanted}: {'; '.join(map(str, step.needs))}.")
            lines.append(f"  with yours it {step.without_needs.words}")
    if finding.changes:
        lines.append(f"Also changed between them: {name_changes(finding.changes)}")
    return lines


def tell_commits(commits: Boundary, title: str) -> list[str]:
    return ["", *_tell_boundary("commit", commits), f"{commits.after.short_label} is: {title}"]


def _tell_boundary(name: str, boundary: Boundary) -> list[str]:
    steps = (boundary.before, boundary.after)
    lines = [f"{name} {steps[0].short_label} → {steps[1].short_label}"]
    lines += (f"  {step.short_label} {step.words}" for step in steps)
    if boundary.untestable:
        lines.append("The change may lie in any of these between them, which could not be judged:")
        lines += (f"  {step.short_label} {step.words}" for step in boundary.untestable)
    return lines


def stretches(steps: Sequence[Step], tolerance: str | None) -> list[list[Step]]:
    found: list[list[Step]] = []
    for step in steps:
        if found and _alike(found[-1][0], step, tolerance):
            found[-1].append(step)
        else:
            found.append([step])
    return found


def _alike(first: Step, other: Step, tolerance: str | None) -> bool:
    if first.number is not None and other.number is not None and str(first.number) != str(other.number):
        return abs(other.number - first.number) <= parse_tolerance(tolerance or "0", first.number)
    return (first.behaviour.key, bool(first.needs)) == (other.behaviour.key, bool(other.needs))


def tell_scan(package: str, steps: Sequence[Step], tolerance: str | None) -> list[str]:
    lines = [package]
    for stretch in stretches(steps, tolerance):
        span = stretch[0].label + f" to {stretch[-1].label} ({len(stretch)})" * (len(stretch) > 1)
        lines.append(f"  {span:<32} {stretch[0].words}")
        # One for each package: those of the stretch's first release that had it changed.
        changes = {c.name: c for step in reversed(stretch) if step.outcome for c in step.outcome.changes}
        if changes:
            lines.append(f"  {'':<32} some ran with other companions: {name_changes(list(changes.values()))}")
    return lines
