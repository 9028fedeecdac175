import math

from hypothesis import given
from hypothesis import strategies as st

from ddp_repro.comparing.search import Side, find_change


def search(between):
    sides, asked = [Side.BEFORE, *between, Side.AFTER], []
    before, after = find_change(len(sides), lambda index: asked.append(index) or sides[index])
    return sides, before, after, asked


@given(st.lists(st.sampled_from(Side), max_size=60))
def test_any_history_gives_a_true_change_with_only_untestable_releases_inside(between):
    sides, before, after, asked = search(between)
    assert before < after
    assert (sides[before], sides[after]) == (Side.BEFORE, Side.AFTER)
    assert set(sides[before + 1 : after]) <= {Side.UNTESTABLE}
    assert len(asked) == len(set(asked))
    assert not {0, len(sides) - 1} & set(asked)


@given(st.integers(0, 100), st.integers(0, 100))
def test_a_clean_history_takes_logarithmic_steps(good, bad):
    sides, before, after, asked = search([Side.BEFORE] * good + [Side.AFTER] * bad)
    assert (before, after) == (good, good + 1)
    assert len(asked) <= math.ceil(math.log2(len(sides) - 1))


@given(st.integers(0, 30), st.integers(0, 30), st.sets(st.integers(1, 60)))
def test_untestable_releases_blur_a_single_change_no_more_than_they_must(good, bad, broken):
    history = enumerate([Side.BEFORE] * good + [Side.AFTER] * bad, 1)
    sides, before, after, _ = search([Side.UNTESTABLE if n in broken else side for n, side in history])
    assert before == max(n for n, side in enumerate(sides) if side is Side.BEFORE)
    assert after == sides.index(Side.AFTER)
