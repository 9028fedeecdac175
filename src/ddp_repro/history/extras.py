"""Rules that take a call for one too many, and the words for such a call."""

from ..outcomes.model import Frame
from ..outcomes.phrases import count_of
from ..outcomes.stacks import asking_line, is_in_library_call
from . import source
from .model import Made
from .parties import Party, Reason

_CURES = {
    "save_checkpoint": "Call save_checkpoint() on every rank: Lightning itself writes only on rank 0.",
    "_sync_dist": "compute() gathers from every rank. Call it on all, or set sync_on_compute=False.",
    "_sync_buffers": "DDP's forward shares its buffers with every rank. On one rank, call model.module.",
    "evaluation_loop": "Call evaluate() or predict() on every rank.",
}


def under_rank_condition(mine: Party, call: Made, theirs: Party) -> Reason | None:
    is_guarded = _is_decorated(call) or source.rank_conditions(call.asked_at, theirs.stack)
    return extra_call(mine, call, theirs) if is_guarded and not theirs.has_made(call) else None


def logged_alone(mine: Party, call: Made, theirs: Party) -> Reason | None:
    """The others may only be yet to log it, unless its sync comes after all logging."""
    metric, is_deferred = call.site.metric, not is_in_library_call(call.stack, "log")
    is_sure = is_deferred or source.conditions(call.asked_at, theirs.stack)
    is_alone = metric and metric not in theirs.history.metrics
    return extra_call(mine, call, theirs) if is_alone and is_sure else None


def was_passed_over(mine: Party, call: Made, theirs: Party) -> Reason | None:
    """The others are at a call that comes later."""
    other, later = theirs.call, call.channel.site[call.index + 1 :]
    comes_next = other and any(call.channel.sites[site].key == other.site.key for site in later)
    is_sooner = comes_next or source.comes_before(call.asked_at, theirs.stack)
    return extra_call(mine, call, theirs) if is_sooner else None


def under_any_condition(mine: Party, call: Made, theirs: Party) -> Reason | None:
    return extra_call(mine, call, theirs) if source.conditions(call.asked_at, theirs.stack) else None


def is_new(mine: Party, call: Made, theirs: Party) -> Reason | None:
    """The others are where all have been before, or in a library's own call."""
    other = theirs.call
    is_usual = other and (mine.has_made(other) or not source.apart(other.asked_at, call.asked_at))
    is_own = source.apart(call.asked_at, theirs.stack) and not theirs.has_made(call)
    is_common = call.site.metric in theirs.history.metrics
    return extra_call(mine, call, theirs) if is_usual and is_own and not is_common else None


def is_a_step_behind(mine: Party, call: Made, theirs: Party) -> Reason | None:
    return extra_call(mine, call, theirs) if theirs.call and call.step < theirs.call.step else None


def extra_call(mine: Party, call: Made, theirs: Party) -> Reason:
    metric, stack = call.site.metric, call.asked_at
    lines = (source.rank_conditions(stack, theirs.stack) or [*source.conditions(stack, theirs.stack)])[:1]
    if metric and metric not in theirs.history.metrics:
        otherwise = ", or use rank_zero_only=True without sync_dist" if call.is_sync_dist else ""
        explanation = f'Only {mine.verb("logs", "log")} "{metric}". Log it on every rank{otherwise}.'
        return Reason("extra_call", mine, explanation, lines)
    if times := theirs.times(call):
        made = f"{mine.verb('has', 'have')} made this call {count_of(call.times(call.site.key), 'time')}"
        explanation = f"{made.capitalize()}, and {theirs.name} {count_of(times, 'time')}."
        return Reason("more_calls", mine, explanation, lines)
    if rival := _rival(call, theirs):
        explanation = (
            f"{mine.verb('makes', 'make').capitalize()} one call too many: this one, or the one before it:"
        )
        return Reason("extra_call", mine, explanation, [rival])
    is_guarded = lines or _is_decorated(call)  # or the others may have called the same function
    cures = (
        cure for function, cure in _CURES.items() if is_guarded and is_in_library_call(call.stack, function)
    )
    cure = next(cures, "Every rank of the group must make it.")
    return Reason("extra_call", mine, f"Only {mine.verb('makes', 'make')} this call. {cure}", lines)


def _rival(call: Made, theirs: Party) -> Frame | None:
    """The call before, if that could be the stray one just as well, and this one the partner of a branch."""
    before = call.previous
    if before is None or before.form != call.form:
        return None
    line = asking_line(before.asked_at)
    is_unshared = not theirs.times(before, ever=True) and line != asking_line(call.asked_at)
    return line if is_unshared and before.site.total == 1 else None


def _is_decorated(call: Made) -> bool:
    """With `rank_zero_only`."""
    return any(frame.file.endswith("/rank_zero.py") for frame in call.asked_at)
