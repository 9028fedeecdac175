import pickle

from hypothesis import find, given
from hypothesis import strategies as st

from ddp_repro.running.building import make_job
from ddp_repro.running.options import JobOptions
from ddp_repro.strategies import launcher_variables, nested_batches, node_layouts


@given(node_layouts(max_ranks=5, min_nodes=2), launcher_variables())
def test_layouts_and_variables_make_a_valid_job(nodes, env):
    job = make_job(__file__, JobOptions(nodes=nodes, env=env))
    assert len(job.nodes) >= 2
    assert sum(job.nodes) <= 5


@given(nested_batches(st.integers()))
def test_batches_can_be_sent_to_ranks(batch):
    assert repr(pickle.loads(pickle.dumps(batch))) == repr(batch)


def test_each_shrinks_to_its_plainest_value():
    assert find(node_layouts(), lambda nodes: True) == [1]
    assert find(launcher_variables(), lambda env: True) == {}
    assert find(nested_batches(st.just(0)), lambda batch: True) == [0]
