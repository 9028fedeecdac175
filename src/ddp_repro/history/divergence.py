"""The first call at which the ranks really differ, in a job that did not pass."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from ..outcomes.blame import LEFT_EARLY, follows_from_a_collective
from ..outcomes.model import Call, Cause, Divergence, Outcome, Rank, Stack
from ..outcomes.phrases import count_of
from .model import History, Made
from .parties import Party, Reason
from .parting import Parting, chokes_on, find_parting
from .reasons import find_reason

LATE = "Late"
SHORTEST_WAIT = 2.0
"""At any moment of a healthy job, some rank is a call ahead of another."""


def with_divergence(outcome: Outcome, histories: Mapping[int, History], spread: float = 0.0) -> Outcome:
    """`spread` is how many seconds apart the histories may have been read."""
    ranks = {rank.rank: rank for rank in outcome.ranks}
    parting = None if outcome.status == "passed" else find_parting(ranks, histories)
    if parting is None:
        return outcome
    parties = _parties(parting, ranks, histories)
    one, other = (next(p for p in parties if rank in p.ranks) for rank in (parting.one, parting.other))
    waiting, absent = ranks[parting.one], ranks[parting.other]
    is_over = outcome.status == "hung" or (other.call is None and (absent.has_gone or _failed_first(absent)))
    # Unlike a clash, a circle of waits may only seem so where the histories were read at different times.
    is_clash = one.call and other.call and one.call.channel.name == other.call.channel.name
    has_waited = (waiting.since_collective or 0.0) >= SHORTEST_WAIT + spread or _gave_up(waiting)
    if not (is_over or has_waited or is_clash):
        return outcome
    if other.call is None and not absent.has_gone:
        reason = _failed(other) if _failed_first(absent) else _late(one, other, waiting, outcome)
    else:
        reason = find_reason(one, other, parting.is_extra)
    cause = outcome.cause
    if reason.kind == "late" and cause and any(cause.rank == n and _was_aborted(ranks[n]) for n in one.ranks):
        message = f"came too late, and {one.name} was aborted while it waited"
        cause = Cause(parting.other, LATE, message, other.place)
    return replace(outcome, cause=cause, divergence=_divergence(reason, parties, ranks, cause))


def _parties(parting: Parting, ranks: Mapping[int, Rank], histories: Mapping[int, History]) -> list[Party]:
    alike: dict[object, list[int]] = defaultdict(list)
    for rank, call in sorted(parting.calls.items()):
        did = call and (call.site.key, call.form, call.channel.name)
        alike[did or _place(ranks[rank])].append(rank)
    parties = []
    for numbers in alike.values():
        speaker = next((rank for rank in (parting.one, parting.other) if rank in numbers), numbers[0])
        parties.append(Party(numbers, histories[speaker], parting.calls[speaker], _place(ranks[speaker])))
    return parties


def _place(rank: Rank) -> Stack:
    if rank.left:
        return rank.left.stack
    return next(iter(rank.workers), None) or rank.stack or rank.last_seen


def _failed_first(rank: Rank) -> bool:
    return rank.held_up is not None or (rank.error is not None and not rank.echo)


def _gave_up(rank: Rank) -> bool:
    """torch's own timeout."""
    return bool(rank.error and not rank.echo and rank.error.stack and follows_from_a_collective(rank.error))


def _was_aborted(rank: Rank) -> bool:
    """From a native thread, as by nccl's watchdog."""
    return rank.signal == "SIGABRT" and not rank.stack and not rank.killed_by


def _failed(other: Party) -> Reason:
    return Reason("ended", other, summary=f"{other.name} failed before the next call")


def _late(one: Party, other: Party, waiting: Rank, outcome: Outcome) -> Reason:
    op = one.call.site.op if one.call else "a call"
    seconds = "" if outcome.status == "hung" else f" {waiting.since_collective or 0:.0f} s"
    waited = one.verb("has waited", "have waited") if outcome.status == "running" else f"{one.name} waited"
    calls = count_of(one.call.position if one.call else 0, "call")
    explanation = (
        f"The ranks agree on the {calls} that their group made before."
        if one.call and one.call.position
        else ""
    )
    if _was_aborted(waiting):
        explanation += f" Rank {waiting.rank} was aborted while it waited, as nccl's watchdog does."
    return Reason("late", other, explanation.strip(), summary=f"{waited}{seconds} in {op} for {other.name}")


def _divergence(
    reason: Reason, parties: list[Party], ranks: Mapping[int, Rank], cause: Cause | None
) -> Divergence:
    parties = sorted(parties, key=lambda p: (p.ranks != reason.suspect.ranks, p.call is None, len(p.ranks)))
    calls = tuple(map(_call, parties))
    step = next(each for each in (reason.step, *(call.step for call in calls)) if each is not None)
    has_steps = any(rank.steps for rank in ranks.values())
    return Divergence(
        kind=reason.kind,
        calls=calls,
        summary=reason.summary or f"the ranks parted ways{f' in step {step}' if has_steps else ''}",
        explanation=reason.explanation,
        lines=tuple(reason.lines),
        step=step if has_steps else None,
        is_cause=_is_cause(reason, calls, cause, ranks),
    )


def _is_cause(
    reason: Reason, calls: tuple[Call, ...], cause: Cause | None, ranks: Mapping[int, Rank]
) -> bool:
    if cause is None or cause.type == LATE:
        return True
    if reason.kind == "ended" or cause.rank is None:
        return reason.kind != "ended" and not any(map(_failed_first, ranks.values()))
    rank = ranks[cause.rank]
    if cause.type == LEFT_EARLY or rank.echo:
        return True
    if reason.kind == "late":
        return _gave_up(rank)
    if any(chokes_on(rank.error, call.stack) for call in calls if call.op):
        return True
    # gloo aborts from a thread of its own when sizes differ.
    return _was_aborted(rank) or (rank.error is not None and follows_from_a_collective(rank.error))


def _call(party: Party) -> Call:
    if party.call is None:
        return Call(ranks=tuple(party.ranks), op=None, stack=party.place)
    made = _telling(party.call)
    channel, site, root = made.channel, made.site, made.root
    shapes = channel.shapes[made.index].split(";")[:-1]
    return Call(
        ranks=tuple(party.ranks),
        op=site.op,
        shapes=tuple(tuple(int(size) for size in shape.split("x") if size) for shape in shapes),
        dtype=site.dtype or None,
        root=channel.members[site.op == "send"] if channel.is_pair else None if root < 0 else root,
        group=channel.members,
        step=made.step,
        stack=made.asked_at,
        metric=site.metric,
        sync_dist=made.is_sync_dist,
        hook=site.hook,
        thread=site.thread,
        in_signal_handler=site.in_signal_handler,
        handling=site.handling,
    )


def _telling(call: Made) -> Made:
    """Lightning puts a barrier before each sync of a metric."""
    following = replace(call, position=call.position + 1)
    is_prelude = call.site.metric and call.site.op == "barrier" and following.position < call.channel.end
    return following if is_prelude and following.site.metric == call.site.metric else call
