"""Hypothesis strategies for the inputs of a distributed job. Each shrinks towards its plainest value."""

from typing import Any, NamedTuple

from hypothesis import strategies as st


class Single(NamedTuple):
    only: Any


class Pair(NamedTuple):
    first: Any
    second: Any


def node_layouts(max_ranks: int = 4, min_nodes: int = 1, max_nodes: int = 3) -> st.SearchStrategy[list[int]]:
    """Processes per node, for `nodes=`."""
    sizes = st.integers(1, max_ranks - min_nodes + 1)
    return st.lists(sizes, min_size=min_nodes, max_size=max_nodes).filter(
        lambda nodes: sum(nodes) <= max_ranks
    )


def launcher_variables(max_ranks: int = 2) -> st.SearchStrategy[dict[str, str]]:
    """What a container or a SLURM allocation may leave in the environment of a lone process, for `env=`."""
    rank, count = st.integers(0, max_ranks - 1).map(str), st.integers(1, max_ranks).map(str)
    return st.fixed_dictionaries(
        {},
        optional={
            "LOCAL_RANK": rank,
            "SLURM_NTASKS": count,
            "SLURM_NTASKS_PER_NODE": count,
            "SLURM_PROCID": rank,
            "SLURM_LOCALID": rank,
            "SLURM_NODEID": st.just("0"),
            "SLURM_JOB_NAME": st.sampled_from(["train", "bash", "interactive"]),
        },
    )


def nested_batches(leaves: st.SearchStrategy[Any], max_leaves: int = 5) -> st.SearchStrategy[Any]:
    """Lists, tuples, named tuples and dicts around `leaves`, as a collate function returns them."""
    return _containers(st.recursive(leaves, _containers, max_leaves=max_leaves))


def _containers(items: st.SearchStrategy[Any]) -> st.SearchStrategy[Any]:
    return st.builds(
        _container, st.sampled_from([list, tuple, Pair, dict]), st.lists(items, min_size=1, max_size=2)
    )


def _container(kind: type, values: list[Any]) -> Any:
    if kind is Pair:
        return (Single, Pair)[len(values) - 1](*values)
    if kind is dict:
        return {f"field{index}": value for index, value in enumerate(values)}
    return kind(values)
