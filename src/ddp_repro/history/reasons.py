"""Says why two ranks made different calls, as far as their histories and the source show it.

Each rule looks at one rank's call, and asks whether it explains the difference. The surest comes first.
"""

from collections.abc import Callable

from ..outcomes.stacks import is_backward, is_in_library_call
from . import extras, loops, source
from .alignment import last_in_step
from .model import Made
from .parties import Party, Reason

Rule = Callable[[Party, Made, Party], Reason | None]


def find_reason(one: Party, other: Party, is_extra: bool) -> Reason:
    """`is_extra` says that alignment showed the call of `one` to be one too many."""
    pairs = [(mine, mine.call, theirs) for mine, theirs in ((one, other), (other, one)) if mine.call]
    for rule in _EVIDENT:
        for pair in pairs:
            if reason := rule(*pair):
                return reason
    if is_extra and one.call:
        return _logged_in_another_order(one, one.call, other) or extras.extra_call(one, one.call, other)
    for rule in _RULES:
        reasons = [reason for pair in pairs if (reason := rule(*pair))]
        if len(reasons) == 1:  # what holds for both tells nothing
            return reasons[0]
    if other.call is None:
        return Reason("ended", other, summary=f"{other.name} ended while {one.name} still had a call to make")
    is_one_channel = one.call and one.call.channel.name == other.call.channel.name
    explanation = (
        "Every rank of a group must make the same calls in the same order."
        if is_one_channel
        else "These calls cannot pair, so each waits for a rank that is itself waiting."
    )
    return Reason("different_calls", min(one, other, key=lambda party: len(party.ranks)), explanation)


def _in_signal_handler(mine: Party, call: Made, theirs: Party) -> Reason | None:
    if not call.site.in_signal_handler or (theirs.call and theirs.call.site.in_signal_handler):
        return None
    action = (
        "saves a checkpoint" if is_in_library_call(call.stack, "save_checkpoint") else "makes a collective"
    )
    return Reason(
        "signal_handler",
        mine,
        f"A signal handler {action} on {mine.name}, while {theirs.verb('is', 'are')} at another point."
        " A handler should only set a flag, which all ranks then act on in the same step.",
    )


def _in_another_thread(mine: Party, call: Made, theirs: Party) -> Reason | None:
    if not (theirs.call and call.site.thread and theirs.call.site.thread is None):
        return None
    saving = "/distributed/checkpoint/" in "".join(frame.file for frame in call.stack)
    cure = "Give async_save a process_group of its own." if saving else "Give each thread a group of its own."
    who = "async_save's background thread" if saving else f"The thread {call.site.thread}"
    explanation = f"{who} and the main thread use the same group, in another order on each rank. {cure}"
    return Reason("threads", mine if source.own_frames(call.stack) else theirs, explanation)


def _after_exception(mine: Party, call: Made, theirs: Party) -> Reason | None:
    error = call.site.handling
    if error is None or (theirs.call and theirs.call.site.handling) or theirs.has_made(call):
        return None
    explanation = f"{mine.name.capitalize()} made this call while handling {error.type}, raised here:"
    return Reason("exception", mine, explanation, source.own_frames(error.stack)[-1:])


def _with_other_arguments(mine: Party, call: Made, theirs: Party) -> Reason | None:
    other = theirs.call
    if other is None or call.channel.name != other.channel.name:
        return None
    is_same_call = call.site.key == other.site.key or call.channel.is_pair
    if not is_same_call or call.form == other.form:
        return None
    if call.root != other.root:
        what = "tag" if call.channel.is_pair else "root"
    else:
        what = "dtype" if call.site.dtype != other.site.dtype else "number of values"
    explanation = f"The {what} must be the same on every rank."
    if is_backward(call.stack):
        explanation = "The ranks' gradients differ in size, so their models or the parameters in use differ."
    return Reason("arguments", min(mine, theirs, key=lambda party: len(party.ranks)), explanation)


def _logged_in_another_order(mine: Party, call: Made, theirs: Party) -> Reason | None:
    metrics = call.site.metric, theirs.call and theirs.call.site.metric
    if metrics[0] not in theirs.history.metrics or metrics[1] not in mine.history.metrics:
        return None
    if not theirs.call or call.times(call.site.key) != theirs.times(call, ever=True):
        return None
    return Reason("order", mine, "Log the same names in the same order on every rank.")


def _is_behind_since_long_ago(mine: Party, call: Made, theirs: Party) -> Reason | None:
    """The stray call is no longer among the known ones, but each site has its count."""
    channel, other, key = call.channel, theirs.channel_of(call), call.site.key
    if not (other and channel.first) or last_in_step(channel, other, call.position):
        return None
    keys, known = ({site.key for site in each.sites} for each in (channel, other))
    branches = {(site.op, site.total) for site in other.sites if site.key not in keys}
    known.update(channel.sites[site].key for site in set(channel.site))
    strays = {
        source.own_frames(mine.history.stack(site.logged_at or site.stack))[-1:]: site
        for site in reversed(channel.sites)
        if site.total and site.key not in known and (site.op, site.total) not in branches
    }
    if len(strays) != 1 or call.times(key) > theirs.times(call):
        return None
    ((lines, stray),) = strays.items()
    explanation = f"Only {mine.name} made this {stray.op}. It paired with another call, and shifted the rest:"
    return Reason("earlier_call", mine, explanation, lines, step=stray.first_step)


def _is_for_the_progress_bar(mine: Party, call: Made, theirs: Party) -> Reason | None:
    if not (call.site.metric and "ProgressBar" in (call.site.hook or "")):
        return None
    explanation = (
        f'The progress bar syncs "{call.site.metric}" on {mine.name} before {theirs.name} gets to it.'
    )
    return Reason("order", mine, explanation)


_EVIDENT: tuple[Rule, ...] = (
    _in_signal_handler,
    _in_another_thread,
    _after_exception,
    _with_other_arguments,
    _is_behind_since_long_ago,
)


_RULES: tuple[Rule, ...] = (
    extras.under_rank_condition,
    extras.logged_alone,
    loops.has_more_data,
    loops.was_skipped,
    loops.is_still_training,
    loops.is_still_looping,
    extras.was_passed_over,
    extras.under_any_condition,
    extras.is_new,
    _is_for_the_progress_bar,
    extras.is_a_step_behind,
)
