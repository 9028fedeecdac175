"""Goes on from two releases to the commit. Nothing is built: a commit's files are the package."""

import io
import os
import re
import shutil
import subprocess
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

from ..environments.interpreter import Distribution
from ..environments.provision import Provision
from ..environments.releases import Release, between
from ..errors import Unavailable, UsageError
from ..inrank.ddp_inrank import LAYER
from ..outcomes.secrets import Secrets
from .bisection import CONFIRMATIONS, Answer, Boundary, boundary_at
from .evidence import Evidence
from .rules import NoAnswer
from .scheduler import OneByOne
from .step import Step
from .stepper import Candidate, Stepper

# Lightning keeps one copy of its code, and its build renames that for the other distributions.
_LIGHTNING_PARTS = {
    "pytorch": "pytorch_lightning",
    "fabric": "lightning_fabric",
    "lite": "lightning_lite",
    "app": "lightning_app",
}


@dataclass(frozen=True)
class Repository:
    folder: Path

    def git(self, *arguments: str) -> bytes:
        env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
        try:
            done = subprocess.run(["git", "-C", self.folder, *arguments], capture_output=True, env=env)
        except FileNotFoundError:
            raise UsageError("--git needs git, which is not installed") from None
        if done.returncode:
            complaint = " ".join(done.stderr.decode(errors="replace").split())
            raise UsageError(f"git {arguments[0]} failed: {Secrets(os.environ.items()).hide(complaint)}")
        return done.stdout

    def lines(self, *arguments: str) -> list[str]:
        return self.git(*arguments).decode(errors="replace").splitlines()

    def tag(self, version: str) -> str:
        tags = set(self.lines("tag")) & {version, f"v{version}"}
        if not tags:
            raise NoAnswer("no_tag", f"the repository has no tag {version} or v{version}")
        return self.lines("rev-parse", f"refs/tags/{min(tags)}^{{commit}}")[0]

    def subject(self, commit: str) -> str:
        return self.lines("log", "-1", "--format=%s", commit)[0]


def clone(source: str, scratch: Path) -> Repository:
    folder = scratch / "clone"
    local = os.path.exists(source)
    # --shared reads a local repository's objects where they lie.
    Repository(scratch).git(
        "clone",
        "--bare",
        "--quiet",
        *(["--shared"] if local else []),
        "--",
        os.path.abspath(source) if local else source,
        str(folder),
    )
    return Repository(folder)


def bisect_commits(stepper: Stepper, repository: Repository, answer: Answer) -> Boundary:
    """Narrows the main change."""
    before, after, rule = answer.main.before, answer.main.after, answer.rule
    releases = between(stepper.question.package, None, after.label, stepper.subject.interpreter.python)
    candidate = partial(_candidate, stepper, repository, releases)

    def is_like(step: Step, release: Step) -> bool:
        return not rule.differ(step, release)

    tags = [repository.tag(step.label) for step in (before, after)]
    fork = repository.lines("merge-base", *tags)[0]
    at_fork = stepper.step(candidate(fork))
    # Patch releases sit on side branches, so the change may lie on either way from where they part.
    to_before, to_after = (
        repository.lines("rev-list", "--first-parent", "--reverse", f"{fork}..{tag}") for tag in tags
    )
    commits = [
        *([] if is_like(at_fork, before) else reversed(to_before)),
        fork,
        *([] if is_like(at_fork, after) else to_after),
    ]
    evidence = Evidence(OneByOne(stepper, [candidate(commit) for commit in commits]), len(commits))
    evidence.steps[commits.index(fork)] = at_fork
    first, last = evidence.try_ends()
    if not (is_like(first, before) and is_like(last, after)):
        ends = f"{first.short_label} {first.words}; {last.short_label} {last.words}"
        raise NoAnswer("commits_differ", f"the repository's commits do not behave like the releases: {ends}")
    gap = evidence.narrow(rule, rule.differ)[-1]
    evidence.confirm(gap, rule, CONFIRMATIONS)
    return boundary_at(evidence, gap, rule)


def _candidate(
    stepper: Stepper, repository: Repository, releases: Sequence[Release], commit: str
) -> Candidate:
    def provide() -> Provision:
        day = date.fromisoformat(repository.lines("log", "-1", "--format=%cs", commit)[0])
        # The companions, the metadata and the generated files are those of the release of its day.
        earlier = [release for release in releases if release.day and release.day <= day]
        provision = stepper.subject.provide([earlier[-1] if earlier else releases[0]])
        layer = repository.folder.parent / commit / LAYER
        if not layer.exists():
            for other in repository.folder.parent.glob(f"*/{LAYER}"):
                shutil.rmtree(other.parent)
            _export(repository, commit, provision.interpreter.distributions[stepper.question.package], layer)
        return replace(provision, late_path=(str(layer), *provision.late_path))

    return Candidate(commit, provide)


def _export(repository: Repository, commit: str, release: Distribution, layer: Path) -> None:
    if any(file.suffix == ".so" for file in release.files.files or ()):
        raise UsageError(f"--git is for pure-Python packages, and {release.name} has compiled code")
    tree = set(repository.lines("ls-tree", "-r", "--name-only", commit))
    sources = {module: _sources(module, tree) for module in release.modules}
    if not sources[release.modules[0]]:
        raise Unavailable(f"this commit has no package {release.modules[0]}")
    for module, parts in sources.items():
        for source, target, renames in parts:
            _extract(repository.git("archive", commit, source), source, layer / target, renames)
        installed = Path(str(release.files.locate_file(module)))
        for generated in installed.glob("*") if parts else ():
            if ("version" in generated.name or "about" in generated.name) and not (
                layer / module / generated.name
            ).exists():
                shutil.copy(generated, layer / module)


def _sources(module: str, tree: set[str]) -> list[tuple[str, str, dict[str, str]]]:
    """Each path in the repository that makes up the module, where it goes, and the names to change in it."""
    for folder in ("src/", "", "python/", "lib/"):
        if f"{folder}{module}.py" in tree:
            return [(f"{folder}{module}.py", f"{module}.py", {})]
        if f"{folder}{module}/__init__.py" in tree:
            renames = {old: f"lightning.{part}" for part, old in _LIGHTNING_PARTS.items()}
            apart = [
                (f"{folder}{old}", f"lightning/{part}", renames)
                for part, old in _LIGHTNING_PARTS.items()
                if module == "lightning" and f"{folder}{old}/__init__.py" in tree
            ]
            return [(f"{folder}{module}", module, renames if apart else {}), *apart]
    renames = {f"lightning.{part}": old for part, old in _LIGHTNING_PARTS.items()}
    renames["import lightning as"] = "import pytorch_lightning as"
    unified = (f"src/lightning/{part}" for part, old in _LIGHTNING_PARTS.items() if old == module)
    return [(source, module, renames) for source in unified if f"{source}/__init__.py" in tree]


def _extract(archive: bytes, source: str, target: Path, renames: dict[str, str]) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for member in files:
            file = (
                files.extractfile(member) if member.isfile() and ".." not in Path(member.name).parts else None
            )
            if file:
                content = file.read()
                for old, new in renames.items() if member.name.endswith(".py") else ():
                    content = re.sub(rb"\b%s\b" % re.escape(old).encode(), new.encode(), content)
                path = target / Path(member.name).relative_to(source)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
