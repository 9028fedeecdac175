import itertools
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ddp_repro.launching.servers import Servers

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.generated.judging import mistake_in
from benchmarks.generated.recipes import DIMENSIONS, Recipe, can_combine, generate, is_quick
from benchmarks.generated.running import try_recipe
from benchmarks.generated.scripts import source_of

CORPUS = generate(seed=0)
WATCHED_FAULTS = ("exception", "store_get")


def suits_the_sample(recipe: Recipe) -> bool:
    if recipe.fault not in WATCHED_FAULTS:
        return is_quick(recipe.choices)
    starts_soon = (recipe.start_method, recipe.loop) == (
        "fork",
        "plain",
    ) and "torchrun" not in recipe.launcher
    return recipe.command == "watch" and starts_soon


def one_job_for_each_fault() -> list[Recipe]:
    by_fault = {recipe.fault: recipe for recipe in CORPUS if suits_the_sample(recipe)}
    return [by_fault[fault] for fault in DIMENSIONS["fault"]]


def pairs(choices: dict[str, str]) -> set[frozenset[tuple[str, str]]]:
    return set(map(frozenset, itertools.combinations(choices.items(), 2)))


@pytest.fixture(scope="module")
def servers():
    with closing(Servers()) as servers:
        yield servers


@pytest.mark.slow
@pytest.mark.parametrize("recipe", one_job_for_each_fault(), ids=lambda recipe: recipe.fault)
def test_a_generated_job_gets_its_status_and_rank(recipe, servers, tmp_path):
    trial = try_recipe(recipe, tmp_path, sys.executable, servers, patience=60)
    assert mistake_in(trial) is None, f"{recipe}\n{trial.outcome}"


@pytest.mark.parametrize("seed", range(3))
def test_the_corpus_has_every_pair_of_values_that_can_be_combined_and_no_other(seed):
    constrained = ("launcher", "wrapper", "command", "start_method", "loop", "workers")
    possible = set()
    for one, other in itertools.combinations(DIMENSIONS, 2):
        if not {one, other} <= set(constrained):
            values = itertools.product(DIMENSIONS[one], DIMENSIONS[other])
            possible |= {frozenset(zip((one, other), pair, strict=True)) for pair in values}
    for values in itertools.product(*(DIMENSIONS[name] for name in constrained)):
        if can_combine(*values):
            possible |= pairs(dict(zip(constrained, values, strict=True)))
    assert set().union(*(pairs(recipe.choices) for recipe in generate(seed))) == possible


def test_a_job_depends_only_on_the_seed_and_its_number():
    assert generate(0, count=5) == CORPUS[:5] != generate(1, count=5)
    assert generate(0, count=200)[: len(CORPUS)] == CORPUS


def test_only_a_faulty_job_has_a_branch_for_the_culprit():
    for recipe in CORPUS:
        script = compile(source_of(recipe), str(recipe), "exec")
        before_step = next(each for each in script.co_consts if getattr(each, "co_name", "") == "before_step")
        assert ("CULPRIT" in before_step.co_names) == (recipe.fault != "none")
