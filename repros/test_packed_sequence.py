import json

from hypothesis import find, given, settings
from hypothesis import strategies as st

from ddp_repro.strategies import nested_batches

batches = nested_batches(st.sampled_from(["tensor", "packed"]))


def test_bug(repro, case):
    repro.check(case)


def test_workaround(repro, case):
    repro.check_workaround(case)


def shape(node):
    if isinstance(node, str):
        return node
    kind = "namedtuple" if hasattr(node, "_fields") else type(node).__name__
    return {kind: [shape(child) for child in (node.values() if isinstance(node, dict) else node)]}


def run_batch(repro, batch, workaround=False):
    return repro.run(
        launcher="env", nodes=[2], args=["--batch", json.dumps(shape(batch))], workaround=workaround
    )


@settings(max_examples=8)
@given(batch=batches)
def test_workaround_holds_for_any_nesting(repro, batch):
    outcome = run_batch(repro, batch, workaround=True)
    assert outcome.status == "passed", outcome


@settings(max_examples=8)
@given(batch=batches)
def test_only_a_packed_sequence_on_an_affected_torch_fails(repro, batch):
    outcome = run_batch(repro, batch)
    if repro.is_affected and "packed" in str(batch):
        assert repro.shows_bug(outcome), outcome
    else:
        assert outcome.status == "passed", outcome


def test_smallest_failing_batch(repro):
    repro.skip_unless_affected()
    assert find(batches, lambda batch: repro.shows_bug(run_batch(repro, batch))) == ["packed"]
