"""What the `repro` fixture does."""

from dataclasses import replace
from typing import Any, NamedTuple

import pytest

from ..catalogue.ranges import within
from ..catalogue.record import Bug, Launch
from ..catalogue.symptoms import shows
from ..catalogue.trial import Trial
from ..catalogue.verdict import Verdict
from ..environments.interpreter import inspect_python
from ..environments.matrix import Environment, Matrix
from ..outcomes.model import Outcome
from ..running.options import JobOptions
from ..running.subject import known_bug
from .plugin import runner_of
from .table import add_row


class Setting(NamedTuple):
    python: str
    matrix: Matrix | None
    environment: Environment | None
    compare: bool


class Repro:
    def __init__(self, bug: Bug, request: pytest.FixtureRequest, setting: Setting) -> None:
        self.bug = bug
        self._request = request
        self._setting = setting
        self._interpreter = inspect_python(setting.python)

    def check(self, case: Trial) -> None:
        """Pass if the run shows what the record says for the versions that it imported."""
        __tracebackhide__ = True
        try:
            outcome = self._run(case, warm=True if self._setting.compare else None)
            verdict = self._judge(case, outcome)
            if self._setting.compare and any(rank.warm for rank in outcome.ranks):
                cold = self._judge(case, self._run(case, warm=False))
                if cold.kind != verdict.kind:
                    reason = f"a warm start gives '{verdict}', and a cold one '{cold}'"
                    verdict = Verdict("unexpected", reason)
        except pytest.skip.Exception as skipped:  # an obstacle, or something that the fake GPUs cannot do
            add_row(self._request.node, case, Verdict("skipped", skipped.msg or ""), None)
            raise
        add_row(self._request.node, case, verdict, outcome)
        if verdict.is_failure:
            pytest.fail(str(verdict), pytrace=False)

    def check_workaround(self, case: Trial) -> None:
        __tracebackhide__ = True
        self.check(replace(case, workaround=True))

    def run(self, *, workaround: bool = False, **options: Any) -> Outcome:
        """Run the script with a launch of the test's own, for variants and properties."""
        __tracebackhide__ = True
        trial = Trial(self.bug, self.bug.case_names[0], workaround=workaround)
        outcome = self._run(trial, launch=Launch(), **options)
        if wrong := self._wrong_versions(outcome):
            pytest.fail(wrong, pytrace=False)
        return outcome

    def shows_bug(self, outcome: Outcome) -> bool:
        return any(shows(outcome, case.symptom) for case in self.bug.record.case)

    @property
    def is_affected(self) -> bool:
        return any(within(self._interpreter.versions, case.affects) for case in self.bug.record.case)

    def skip_unless_affected(self) -> None:
        if not self.is_affected:
            pytest.skip("these versions do not have the bug, so nothing fails")

    def _run(
        self, trial: Trial, warm: bool | None = None, launch: Launch | None = None, **options: Any
    ) -> Outcome:
        __tracebackhide__ = True
        if obstacle := self._obstacle(trial):
            pytest.skip(obstacle)
        scratch = self._request.getfixturevalue("tmp_path_factory").mktemp(self.bug.id)
        given = JobOptions.from_keywords({**options, "python": self._setting.python, "cwd": scratch})
        return runner_of(self._request.config).execute(known_bug(trial, given, launch), warm)

    def _judge(self, trial: Trial, outcome: Outcome) -> Verdict:
        wrong = self._wrong_versions(outcome)
        return Verdict("unexpected", wrong) if wrong else trial.judge(outcome)

    def _wrong_versions(self, outcome: Outcome) -> str | None:
        environment = self._setting.environment
        for rank in outcome.ranks:
            if environment and (wrong := environment.mismatches(rank.versions)):
                return f"rank {rank.rank} imported {', '.join(wrong)}"
        return None

    def _obstacle(self, trial: Trial) -> str | None:
        obstacle, matrix = trial.obstacle(self._interpreter), self._setting.matrix
        if obstacle and matrix and not within(self._interpreter.versions, trial.needs):
            able = [name for name in matrix.pinned if within(matrix.named(name).pins, trial.needs)]
            return f"{obstacle}: run `tox -e {able[0]}`" if able else obstacle
        return obstacle
