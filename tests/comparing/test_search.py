import math
import operator

from hypothesis import given
from hypothesis import strategies as st

from ddp_repro.comparing.search import find_gaps, next_to_try, possible_after

UNTESTABLE = None


def search(between):
    """The items, the gaps that are left, and each position asked for with those foreseen to follow it."""
    items, asked = ["old", *between, "new"], {}
    tried = {0, len(items) - 1}
    while True:
        gaps = find_gaps({index: items[index] for index in tried if items[index]}, operator.ne)
        if (index := next_to_try(gaps, tried)) is None:
            return items, gaps, asked
        assert index not in tried
        asked[index] = possible_after(index, gaps, tried)
        tried.add(index)


@given(st.lists(st.sampled_from(["old", "new", "other", UNTESTABLE]), max_size=60))
def test_any_history_gives_true_changes_with_only_untestable_items_inside(between):
    items, gaps, _ = search(between)
    assert (items[gaps[0][0]], items[gaps[-1][1]]) == ("old", "new")
    for low, high in gaps:
        assert items[low] != items[high]
        assert set(items[low + 1 : high]) <= {UNTESTABLE}


@given(st.integers(0, 100), st.integers(0, 100))
def test_a_clean_history_takes_logarithmic_steps_and_each_is_foreseen(old, new):
    items, gaps, asked = search(["old"] * old + ["new"] * new)
    assert gaps == [(old, old + 1)]
    assert len(asked) <= math.ceil(math.log2(len(items) - 1))
    assert all(index in foreseen for index, foreseen in zip(list(asked)[1:], asked.values(), strict=False))


@given(st.integers(0, 30), st.integers(0, 30), st.sets(st.integers(1, 60)))
def test_untestable_items_blur_a_single_change_no_more_than_they_must(old, new, broken):
    history = enumerate(["old"] * old + ["new"] * new, 1)
    items, gaps, _ = search([UNTESTABLE if n in broken else item for n, item in history])
    assert gaps == [(max(n for n, item in enumerate(items) if item == "old"), items.index("new"))]
