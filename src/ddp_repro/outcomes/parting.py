"""Tells a divergence as text."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from .model import Call, Divergence, Frame, Rank
from .phrases import count_of, name_ranks
from .secrets import Secrets
from .stacks import asking_line, is_backward, is_in_trainer, known_call, waiting_call

_MOST_CALLS, _MOST_LINES, _MOST_COUNTS = 4, 3, 3
_EXPLAINED_FIRST = ("skipped", "out_of_data", "left_loop", "earlier_call", "exception")
_PEER_WORDS = {"broadcast": "from", "scatter": "from", "recv": "from"}


def divergence_lines(divergence: Divergence, ranks: Sequence[Rank]) -> Iterator[str]:
    """The line that is likeliest to be at fault is the first that is named."""
    shown, rest = divergence.calls[:_MOST_CALLS], divergence.calls[_MOST_CALLS:]
    by_number = {rank.rank: rank for rank in ranks}
    has_groups = len({call.group for call in shown if call.op and call.op not in ("send", "recv")}) > 1
    calls = [line for call in shown for line in _call(call, by_number[call.ranks[0]], has_groups)]
    if rest:
        others = name_ranks(rank for call in rest for rank in call.ranks)
        calls.append(f"{others}: {count_of(len(rest), 'other call')}, which --json gives")
    lines = [f"  {with_source(frame)}" for frame in divergence.lines[:_MOST_LINES]]
    if divergence.kind in _EXPLAINED_FIRST and lines:
        yield from (divergence.explanation, *lines, *calls)
    else:
        decided = (
            ["This decides who makes the call:"] if lines and not divergence.explanation.endswith(":") else []
        )
        yield from filter(None, (*calls, divergence.explanation, *decided, *lines))
    yield from _counts(ranks)


def _call(call: Call, rank: Rank, has_groups: bool) -> Iterator[str]:
    words = _made(call, has_groups) if call.op else _absent(call, rank)
    yield f"{name_ranks(call.ranks)}: {words}"
    if frame := asking_line(call.stack):
        yield f"  {with_source(frame)}"


def _made(call: Call, has_groups: bool) -> str:
    words = call.op or ""
    if call.shapes:
        values = count_of(sum(map(math.prod, call.shapes)), f"{call.dtype} value")
        words += f" of {values}" + (f", shaped {call.shapes[0]}" if len(call.shapes[0]) > 1 else "")
    if call.root is not None:
        words += f" {_PEER_WORDS.get(call.op or '', 'to')} rank {call.root}"
    if has_groups:
        words += f" among {name_ranks(call.group)}"
    purpose = "backward" if is_backward(call.stack) else known_call(call.stack)
    if call.metric:
        purpose = f'self.log("{call.metric}"{", sync_dist=True" if call.sync_dist else ""})'
    elif not (purpose or call.hook or asking_line(call.stack)) and is_in_trainer(call.stack):
        purpose = "the trainer itself"
    details = (
        purpose and f"for {purpose}",
        call.hook and f"in {call.hook}",
        call.in_signal_handler and "in a signal handler",
        call.thread and f"in the thread {call.thread}",
    )
    return ", ".join([words, *(detail for detail in details if isinstance(detail, str) and detail)])


def _absent(call: Call, rank: Rank) -> str:
    if rank.has_gone:
        return "no such call before the end"
    if rank.workers:
        return f"no call; the DataLoader waits for a worker, which is in {_doing(call)}"
    return f"no call; in {_doing(call)}" if call.stack else "no call"


def _doing(call: Call) -> str:
    frame, inner = asking_line(call.stack), waiting_call(call.stack)
    return (
        inner if frame is None or frame.function in (inner, "<module>") else f"{frame.function}, in {inner}"
    )


def with_source(frame: Frame) -> str:
    path = Path(frame.file)
    name = path.relative_to(os.getcwd()) if path.is_relative_to(os.getcwd()) else path
    return f"{name}:{frame.line}  {Secrets().hide(frame.source)[:120]}".rstrip()


def _counts(ranks: Sequence[Rank]) -> Iterator[str]:
    alike: dict[tuple[int, int, int], list[int]] = {}
    for rank in ranks:
        alike.setdefault((rank.steps, rank.batches, rank.collectives), []).append(rank.rank)
    has_steps, has_batches = (any(counts[place] for counts in alike) for place in (0, 1))
    rarest_first = sorted(alike.items(), key=lambda each: len(each[1]))
    for (steps, batches, collectives), numbers in rarest_first[:_MOST_COUNTS]:
        counts = [
            *([count_of(steps, "step")] if has_steps else []),
            *([count_of(batches, "batch", "batches")] if has_batches else []),
            count_of(collectives, "collective"),
        ]
        yield f"{name_ranks(numbers)} in all: {', '.join(counts)}"
