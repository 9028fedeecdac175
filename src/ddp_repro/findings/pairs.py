"""Finds collectives that paired with another call than their own, and so mixed two values up.

Healthy ranks pair calls from different lines too, as in the two branches of an `if`. So it takes two names
for the values, or two calls that each rank makes, in opposite orders.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..history.model import Channel, History, Made
from ..history.source import apart, are_alternatives, own_frames
from ..outcomes.phrases import count_of, name_ranks
from ..outcomes.secrets import Secrets
from .keys import name_key
from .results import Results

_MOST_KINDS_OF_RANK = 8
_Pair = tuple[Made, Made]


def check_pairs(histories: Mapping[int, History], results: Results) -> None:
    kinds: dict[str, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for rank, history in sorted(histories.items()):
        for name, channel in history.channels.items():
            if not channel.is_pair:
                sites = [(site.key, site.label, site.dtype) for site in channel.sites]
                kinds[name][channel.first, tuple(sites), tuple(channel.site)].append(rank)
    compared = 0
    for name, alike in kinds.items():
        (first, *_), *others = alike.values()
        channel = histories[first].channels[name]
        compared += len(channel.site) if len(channel.members) > 1 else 0
        if channel.first:
            results.skip("earlier collectives", "each rank keeps only its last ones")
        for ranks in others[:_MOST_KINDS_OF_RANK]:
            pairs = list(_odd_pairs(histories[first], channel, histories[ranks[0]]))
            if found := _mixed_up(pairs):
                _tell(*found, first, ranks, results)
    if compared:
        results.cover(count_of(compared, "collective"))


def _odd_pairs(history: History, channel: Channel, other: History) -> Iterator[_Pair]:
    """The first of each kind."""
    theirs, seen = other.channels[channel.name], set()
    for position in range(max(channel.first, theirs.first), min(channel.end, theirs.end)):
        one, another = Made(history, channel, position), Made(other, theirs, position)
        kind = tuple((call.site.key, call.site.label, call.site.dtype) for call in (one, another))
        if kind[0] != kind[1] and kind not in seen and one.site.op == another.site.op != "barrier":
            seen.add(kind)
            if not any("algorithms/join" in frame.file for frame in (*one.stack, *another.stack)):
                yield one, another


def _mixed_up(pairs: list[_Pair]) -> tuple[_Pair, str] | None:
    by_names = {_names(pair): pair for pair in reversed(pairs)}
    for pair in pairs:
        one, other = (call.site for call in pair)
        if one.metric and other.metric and one.metric != other.metric:
            return (
                pair,
                "Lightning syncs by order, not by name. Log the same keys in one order on every rank.",
            )
        if one.dtype != other.dtype and one.op in ("all_reduce", "broadcast"):
            return pair, "Each rank read the other's bytes as its own type. Use one dtype on every rank."
        names = _names(pair)
        reverse = by_names.get(names[::-1]) if all(names) and names[0] != names[1] else None
        if reverse and _form(pair[0]) == _form(reverse[0]) and not _are_alternatives(pair, reverse):
            return (
                pair,
                "Collectives pair by their order. Make them in one order on every rank, such as sorted.",
            )
    return None


def _form(call: Made) -> int:
    return call.channel.form[call.index]


def _names(pair: _Pair) -> tuple[str, ...]:
    """What tells the two calls apart: their loop's hashed key, or the line at which their stacks part."""
    one, other = pair
    if one.site.key == other.site.key:
        return tuple(call.site.label or "" for call in pair)
    lines = apart(one.stack, other.stack), apart(other.stack, one.stack)
    return tuple(f"`{text[:60]}`" if each and (text := _code(each[0].source)) else "" for each in lines)


def _code(line: str) -> str:
    return Secrets().hide(line.partition("  #")[0].strip())


def _are_alternatives(pair: _Pair, reverse: _Pair) -> bool:
    """Two lines of which the data picks one, so that each rank takes both in time."""
    one, other = pair
    is_swapped = one.site.key == reverse[1].site.key and other.site.key == reverse[0].site.key
    if one.site.key == other.site.key or not is_swapped:
        return False
    return bool(one.site.handling or other.site.handling) or are_alternatives(one.stack, other.stack)


def _tell(pair: _Pair, cure: str, first: int, ranks: list[int], results: Results) -> None:
    one, other = pair
    if one.site.dtype != other.site.dtype and one.site.metric == other.site.metric:
        names = tuple(f"{call.site.dtype} values" for call in pair)
    elif one.site.metric:
        names = tuple(f'"{call.site.metric}"' for call in pair)
    elif one.site.key == other.site.key:
        names = tuple(name_key(label, one.stack) for label in _names(pair))
    else:
        names = _names(pair)
    what = f"one {one.site.op} paired {names[0]} on rank {first} with {names[1]} on {name_ranks(ranks)}"
    stack = own_frames(one.asked_at)
    results.add("collectives_mismatch", f"{what}, in step {one.step}", cure, [first, *ranks], stack, one.step)
