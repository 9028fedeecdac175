"""Runs every release in a range."""

from itertools import pairwise

from .evidence import Evidence
from .following import between_neighbours
from .question import Question
from .step import PASSED
from .stretches import Stretch, find_stretches
from .wording import form_of


def scan(evidence: Evidence, question: Question) -> tuple[Stretch, ...]:
    # Only then, since a seed could hide the failure that the user is after.
    if question.is_open and (
        question.follow or all(end.behaviour == PASSED and end.outcome for end in evidence.try_ends())
    ):
        evidence.start_again(question.comparing())
    evidence.try_all()
    steps, wording = [evidence.steps[index] for index in range(evidence.count)], evidence.wording()
    # Where neighbours differ only in a number, a second run shows whether it differs in every run.
    in_doubt = {
        form_of(step): index
        for index, (step, following) in enumerate(pairwise(steps))
        if step.went_wrong
        and form_of(step) == form_of(following)
        and wording.of(step) != wording.of(following)
    }
    evidence.repeat(list(in_doubt.values()))
    differences = between_neighbours(evidence, question)
    return find_stretches(steps, evidence.wording(), question.tolerance, differences)
