"""Runs versions of the program where they can do no harm: cut-down code may delete what it should not."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..comparing.placing import (
    given_texts,
    placement_in,
    redirected,
    server_would_miss_the_copy,
    snapshot_of,
    source_lines_from,
)
from ..comparing.project import Project
from ..comparing.snapshot import Snapshot, under
from ..comparing.workspace import NO_NAMESPACE, ContainedCopy, PlainCopy, Workspace
from ..errors import UsageError
from ..inrank.ddp_inrank import TRACE
from ..launching.namespace import Refused
from ..launching.servers import Servers
from ..outcomes.model import Outcome
from ..outcomes.report import report
from ..running.execute import execute
from ..running.subject import Subject
from .program import Program

RISK = "--risk-deleting-files"


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    paths: dict[Path, Path]
    """Where the job saw each file of the program."""
    notes: str
    """What the program's probes wrote, with the project's own paths."""
    report: str
    """Only of a cold run. It quotes lines that the next run replaces."""


class Sandbox:
    def __init__(
        self, subject: Subject, links: Sequence[Path], name: str, scratch: Path, servers: Servers, risks: bool
    ) -> None:
        """`name` is that of the script in an empty folder. If it `risks` that, it runs without namespaces."""
        self.subject, self.runs = subject, 0
        self.provision = subject.provide_for_one_run() or subject.provide()
        self.snapshot = snapshot_of(subject, links, scratch)
        self.lone_script = Path(tempfile.mkdtemp(prefix="empty-", dir=scratch), name)
        self.lone_script.touch()
        self._scratch, self._servers, self._risks = scratch, servers, risks
        self._project = self._workspace(self.snapshot)
        self._empty = self._workspace(
            Snapshot(Project(self.lone_script.parent, self.lone_script), (), scratch)
        )
        self._originals: dict[Path, bytes] = {}
        self._changed: set[Path] = set()

    @property
    def is_sealed(self) -> bool:
        return isinstance(self._project, ContainedCopy)

    def seen_at(self, path: Path) -> Path:
        """Where a job in the project's folder finds one of its files."""
        return Path(f"{self._project.prefix_seen}{path}")

    def original(self, path: Path) -> bytes:
        if path not in self._originals:
            self._originals[path] = under(self.snapshot.store, path).read_bytes()
        return self._originals[path]

    def run(
        self, program: Program, texts: Mapping[Path, str], timeout: float | None, cold: bool = False
    ) -> Run:
        """`texts` take the place of the project's files."""
        self.runs += 1
        subject = replace(self.subject, options=replace(program.options, timeout=timeout))
        paths = {path: path for path in program.trees}
        if program.is_alone:
            workspace, paths = self._empty, {program.entry: self.lone_script}
            subject = replace(subject, target=self.lone_script.name)
            _put(workspace.snapshot, self.lone_script, texts[program.entry].encode())
        else:
            workspace = self._project
            self._change_project(texts)
        with source_lines_from(workspace.snapshot, [*paths.values()] if texts else ()):
            return workspace.in_fresh_copy(lambda: self._run_in(workspace, subject, program, paths, cold))

    def _run_in(
        self, workspace: Workspace, subject: Subject, program: Program, paths: dict[Path, Path], cold: bool
    ) -> Run:
        notes = (workspace.namespace.runs if workspace.namespace else self._scratch) / f"notes-{self.runs}"
        placement = placement_in(workspace, subject, self.provision)
        env = {**placement.env, TRACE: str(notes)}
        if subject.options.launcher_and_nodes(for_function=False)[0] == "env":  # it stands in for torchrun
            env["OMP_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", "1")
        placement = replace(placement, env=env, likely_imports=program.likely_imports)
        servers = None if cold or server_would_miss_the_copy(workspace.snapshot) else self._servers
        outcome = execute(redirected(subject, workspace), self.provision, placement, servers=servers)
        written = notes.read_text(errors="replace") if notes.is_file() else ""
        told = report(outcome, with_output=False) if cold else ""
        prefix = workspace.prefix_seen
        seen = {path: Path(f"{prefix}{place}") for path, place in paths.items()}
        return Run(outcome, seen, written.replace(prefix, ""), told)

    def _change_project(self, texts: Mapping[Path, str]) -> None:
        for path in self._changed | texts.keys():
            original = self.original(path)
            _put(self.snapshot, path, texts[path].encode() if path in texts else original)
        self._changed = set(texts)

    def _workspace(self, snapshot: Snapshot) -> Workspace:
        sealed = ContainedCopy(snapshot, self._scratch, given_texts(self.subject), is_sealed=True)
        try:
            if os.environ.get(NO_NAMESPACE):
                raise Refused(f"{NO_NAMESPACE} is set")
            sealed.set_up()
        except Refused as error:
            if self._risks:
                return PlainCopy(snapshot, self._scratch, str(error))
            raise UsageError(
                f"this machine gives no sandbox ({error}), and cut-down code may delete your files. "
                f"Allow user namespaces, or pass {RISK} on a machine that you can throw away"
            ) from None
        finally:
            sealed.discard()
        return sealed


def _put(snapshot: Snapshot, path: Path, content: bytes) -> None:
    copy = under(snapshot.store, path)
    copy.unlink()  # it may be read-only
    copy.write_bytes(content)
