"""Tells an outcome as text: the rank at fault first, and ranks that stand in the same place as one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

from . import gpus
from .findings import coverage, finding_sections
from .model import Error, Outcome, Rank
from .parting import divergence_lines
from .phrases import count_of, first_line, name_changes, name_nodes, name_ranks
from .stacks import is_in_collective, place_of, stack_lines
from .terminal import without_control_codes

_OUTPUT_LINES = 15
_SHORTEST_STANDSTILL = 2.0
_GROUPS_IN_FULL, _GROUPS_IN_A_LINE = 3, 5


class PrintableOutcome(Outcome, frozen=True):
    """What callers get: an outcome that prints as its report."""

    def __str__(self) -> str:
        return report(self)

    def __repr__(self) -> str:
        return f"<Outcome: {headline(self)}>"


def headline(outcome: Outcome) -> str:
    start = f"{outcome.status} after {outcome.seconds:.1f} s"
    start += " with fake GPUs" if outcome.fake_gpus else ""
    if outcome.divergence and outcome.divergence.is_cause:
        return f"{start}: {outcome.divergence.summary}"
    if cause := outcome.cause:
        who = "" if cause.rank is None else f"rank {cause.rank}: "
        return f"{start}: {who}{first_line(cause.type, cause.message)}"
    if outcome.status == "passed":
        cut = ", cut short" if any(rank.cut_short for rank in outcome.ranks) else ""
        found = f", with {count_of(len(outcome.findings), 'finding')}" if outcome.findings else ""
        return f"{start} on {count_of(len(outcome.ranks), 'rank')}{cut}{found}"
    if outcome.status == "hung":
        return f"{start}: no rank can go on"
    if outcome.status == "running":
        return start
    return f"{start}: the deadline came while the job might still have gone on"


def report(outcome: Outcome, with_output: bool = True) -> str:
    """`with_output` adds the end of the ranks' output, where that may help."""
    divergence = outcome.divergence
    parting = list(_indented(divergence_lines(divergence, outcome.ranks))) if divergence else []
    # That a rank which failed made no further call is no news.
    is_aside = divergence and not divergence.is_cause and divergence.kind not in ("ended", "late")
    sections = [
        "\n".join([headline(outcome), *(parting if divergence and divergence.is_cause else ())]),
        *_groups(outcome.ranks, outcome, ""),
        *_groups(
            [one for one in outcome.launchers if _is_at_fault(one) or not outcome.ranks],
            outcome,
            "the launcher of ",
        ),
        divergence and is_aside and "\n".join([f"Before that, {divergence.summary}", *parting]),
        outcome.missing and f"{name_ranks(outcome.missing)} never came{_why_missing(outcome)}",
        "\n".join(outcome.notes),
        _standstill(outcome),
        *finding_sections(outcome),
        outcome.status in ("passed", "running") and coverage(outcome),
        _cut_short(outcome),
        *(_telling_outputs(outcome) if with_output else ()),
        gpus.wants_a_gpu(outcome) and gpus.ADVICE,
        outcome.fake_gpus and gpus.LIMITS,
        _setting(outcome),
        outcome.changes and f"also changed: {name_changes(outcome.changes)}",
        outcome.status != "passed" and "\n".join(outcome.unmet),
    ]
    return without_control_codes("\n\n".join(map(str, filter(None, sections))))


def _standstill(outcome: Outcome) -> str:
    """A collective finishes moments after its last rank has begun it."""
    waits = [rank.since_collective for rank in outcome.ranks if rank.since_collective is not None]
    is_news = outcome.status in ("running", "timed_out") and min(waits, default=0.0) >= _SHORTEST_STANDSTILL
    return f"no collective finished for {min(waits):.0f} s" if is_news else ""


def _cut_short(outcome: Outcome) -> str:
    ways = {rank.cut_short for rank in outcome.ranks}
    if "loop" in ways:
        return (
            "The job was cut short: the step limit ended it in its loop, so the code after that did not run."
        )
    return "The job was cut short: the step limit ended its epochs early." if "epochs" in ways else ""


def _why_missing(outcome: Outcome) -> str:
    return " so far" if outcome.status == "running" else ": nobody started it"


def _is_at_fault(rank: Rank) -> bool:
    return rank.status == "failed" and not rank.echo


def _fold(ranks: Sequence[Rank], outcome: Outcome) -> list[list[Rank]]:
    groups = defaultdict(list)
    for rank in ranks:
        what = rank.error and (rank.error.type, None if rank.echo else _without_numbers(rank.error.message))
        groups[rank.status, rank.echo, what, rank.stack, rank.last_seen, rank.held_up, rank.note].append(rank)
    first = outcome.cause.rank if outcome.cause else None
    ordered = [sorted(group, key=lambda rank: rank.rank != first) for group in groups.values()]
    # The odd one out is the likeliest to hold the others up.
    return sorted(
        ordered, key=lambda g: (g[0].rank != first, g[0].status == "passed", not _is_at_fault(g[0]), len(g))
    )


def _groups(ranks: Sequence[Rank], outcome: Outcome, prefix: str) -> Iterator[str]:
    groups = _fold(ranks, outcome)
    yield from (_group(group, outcome, prefix) for group in groups[:_GROUPS_IN_FULL])
    # The largest of the rest tell most about the job.
    rest = sorted(groups[_GROUPS_IN_FULL:], key=len, reverse=True)
    lines = [_group(group, outcome, prefix).partition("\n")[0] for group in rest[:_GROUPS_IN_A_LINE]]
    if left_out := rest[_GROUPS_IN_A_LINE:]:
        others = name_ranks(rank.rank for group in left_out for rank in group)
        lines.append(f"{prefix}{others}: in {len(left_out)} other places, which --json gives")
    yield "\n".join(lines)


def _without_numbers(message: str) -> str:
    return re.sub(r"\d+", "", message)


def _group(ranks: Sequence[Rank], outcome: Outcome, prefix: str) -> str:
    rank, many = ranks[0], len(ranks) > 1
    nodes = name_nodes(each.node for each in ranks if each.node)
    who = prefix + name_ranks(each.rank for each in ranks) + (f" (on {nodes})" if nodes else "")
    if rank.status == "passed":
        if outcome.cause and outcome.cause.rank == rank.rank:
            return "\n".join([f"{who} left early{_when(rank)}", *_indented(stack_lines(outcome.cause.stack))])
        if outcome.status == "passed" and not rank.note:
            return ""
        return f"{who} finished" + (f": {rank.note}" if rank.note else "")
    if rank.error and rank.echo:
        failure = first_line(rank.error.type, rank.error.message)
        return "\n".join([f"{who} then failed{_when(rank)}: {failure}", *_indented(_just_before(rank))])
    if rank.error:
        shown = f" (rank {rank.rank} is shown)" if many else ""
        lines = [*_error(rank.error), *_just_before(rank)]
        return "\n".join([f"{who} failed{_when(rank)}{shown}", *_indented(lines)])
    verb = {"hung": ("waits", "wait"), "running": ("is", "are")}.get(rank.status, ("was", "were"))[many]
    lines = [f"{who} {verb} {place_of(rank.stack)}" + (f": {rank.note}" if rank.note else "")]
    if rank.held_up:
        lines[:0] = [f"{who} raised an exception that cannot get out", *_indented(_error(rank.held_up))]
    lines += _indented(stack_lines(rank.stack))
    for stack in rank.other_threads:
        if is_in_collective(stack) or not all(frame.is_installed for frame in stack):
            lines.append(f"  another thread is {place_of(stack)}")
            lines += _indented(_indented(stack_lines(stack) if is_in_collective(stack) else ()))
    for stack in rank.workers[:1]:
        lines += [f"  its worker is {place_of(stack)}", *_indented(_indented(stack_lines(stack)))]
    return "\n".join(lines)


def _just_before(rank: Rank) -> Iterator[str]:
    if rank.last_seen:
        yield f"just before, it was {place_of(rank.last_seen)}"
        yield from _indented(stack_lines(rank.last_seen))


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (indent(line, "  ") for line in lines)


def _when(rank: Rank) -> str:
    return "" if rank.seconds is None else f" at {rank.seconds:.1f} s"


def _error(error: Error) -> Iterator[str]:
    yield from stack_lines(error.stack)
    yield f"{error.type}: {error.message}".rstrip(": ")
    if error.after:
        yield f"after {first_line(error.after.type, error.after.message)} {place_of(error.after.stack)}"


def _telling_outputs(outcome: Outcome) -> Iterator[str]:
    if outcome.status == "passed":
        return
    leaders = [group[0] for group in _fold(outcome.ranks, outcome)]
    any_at_fault = any(map(_is_at_fault, (*outcome.ranks, *outcome.launchers)))
    for ranks, prefix in ((leaders, ""), (outcome.launchers, "launcher of ")):
        telling = (rank for rank in ranks if _is_at_fault(rank) or not any_at_fault)
        yield from _outputs(telling, prefix)


def _outputs(ranks: Iterable[Rank], prefix: str) -> Iterator[str]:
    for rank in ranks:
        # A progress bar redraws its line; only the last drawing is still news.
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in rank.output.rstrip().split("\n")]
        if any(lines):
            title = f"{'end of the ' if len(lines) > _OUTPUT_LINES else ''}output of {prefix}rank {rank.rank}"
            yield f"{title}\n" + indent("\n".join(lines[-_OUTPUT_LINES:]), "  | ", lambda line: True)


def _setting(outcome: Outcome) -> str:
    joined = (rank for rank in outcome.ranks if rank.backend and rank.world_size)
    groups = sorted({f"{rank.backend}, world size {rank.world_size}" for rank in joined})
    versions = ", ".join(f"{name} {version}" for name, version in outcome.versions.items())
    on_cluster = any(rank.node for rank in (*outcome.ranks, *outcome.launchers))
    start = "" if on_cluster else "warm start" if outcome.warm else "cold start"
    return "; ".join(filter(None, [*groups, versions, start]))
