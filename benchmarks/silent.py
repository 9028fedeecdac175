"""the catalogue's silent bugs, without their records and assertions: which a finding or a difference shows"""

import ast
import json
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from ddp_repro.catalogue.index import all_bugs
from ddp_repro.catalogue.record import Bug, Case
from ddp_repro.catalogue.results import Run, read_runs

_INCIDENTAL = ("warnings", "step_time", "files")
"""Releases differ in these anyway, so they do not count as having found a bug."""


class _WithoutAssertions(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.Pass:
        return ast.Pass()


def main(python: str, only: tuple[str, ...] = ()) -> None:
    bugs = [bug for bug in all_bugs() if "silent" in bug.kinds and (not only or bug.id in only)]
    found = 0
    for bug in bugs:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "project")
            folder.mkdir()
            (folder / "job.py").write_text(ast.unparse(_WithoutAssertions().visit(ast.parse(bug.code))))
            shown, left = _try(bug, folder, python)
        found += bool(shown) and not left
        print(f"{bug.id:<34}{', '.join(shown) or '-':<60}{f'workaround: {left}' if left else ''}", flush=True)
    print(f"{found} of {len(bugs)} are found, with nothing left by their workaround")


def _try(bug: Bug, folder: Path, python: str) -> tuple[list[str], list[str]]:
    """What shows the bug, and what is still reported with its workaround."""
    case = next(case for case in bug.record.case if case.symptom.kind == "silent")
    runs = [
        r
        for r in read_runs(bug)
        if (r.case, r.package) == (case.name, case.package) and r.result != "untestable"
    ]
    showing = [run for run in runs if run.result == "shows"]
    if case.package == "torch" and runs[-1].result != "shows":
        return [], []  # each release takes gigabytes

    def ask(command: list[str], key: str, field: str, workaround: bool) -> list[str]:
        words = [*command, "job.py", "--json", "--python", python, *_launch(case)]
        words += ["--workaround"] if workaround else []
        done = subprocess.run([sys.executable, "-m", "ddp_repro", *words], cwd=folder, capture_output=True)
        if not done.stdout:
            raise SystemExit(f"{bug.id}: {done.stderr.decode()}")
        return list(
            dict.fromkeys(
                each[field] for each in json.loads(done.stdout)[key] if each[field] not in _INCIDENTAL
            )
        )

    questions = [
        (["run", *([] if case.package == "torch" else _pin("--with", showing[-1]))], "findings", "check")
    ]
    for one, other in [pair for pair in pairwise(runs) if pair[0].result != pair[1].result][-1:]:
        questions.append((["upgrade", *_pin("--from", one), *_pin("--to", other)], "differences", "what"))
    for question in questions:
        if shown := ask(*question, workaround=False):
            left = ask(*question, workaround=True) if bug.record.workaround else []
            return [f"{question[0][0]}: {shown[0]}", *shown[1:]], left
    return [], []


def _pin(option: str, run: Run) -> list[str]:
    return [option, f"{run.package}=={run.release}"]


def _launch(case: Case) -> list[str]:
    launch = case.launch
    words = ["--timeout", "90", *(["--launcher", launch.launcher] if launch.launcher else [])]
    words += ["--nodes", ",".join(map(str, launch.nodes))] if launch.nodes else []
    return [*words, *(f"--env={name}={value}" for name, value in launch.env.items()), "--", *launch.args]
