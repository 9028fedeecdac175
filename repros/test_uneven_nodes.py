from hypothesis import find, given, settings

from ddp_repro.strategies import node_layouts


def test_bug(repro, case):
    repro.check(case)


def test_workaround(repro, case):
    repro.check_workaround(case)


def run_layout(repro, nodes, workaround=False):
    return repro.run(nodes=nodes, args=["--nodes", ",".join(map(str, nodes))], workaround=workaround)


@settings(max_examples=6)
@given(nodes=node_layouts(max_ranks=4, min_nodes=2))
def test_workaround_holds_for_any_layout(repro, nodes):
    outcome = run_layout(repro, nodes, workaround=True)
    assert outcome.status == "passed", outcome


def test_smallest_failing_layout(repro):
    smallest = find(
        node_layouts(max_ranks=4, min_nodes=2, max_nodes=2),
        lambda nodes: run_layout(repro, nodes).status != "passed",
    )
    assert smallest == [1, 2]
    assert repro.shows_bug(run_layout(repro, smallest))
