"""Rules for ranks that did not go through a loop alike: they ran out of data, skipped a turn, or left it."""

from collections.abc import Sequence

from ..outcomes.model import Frame
from ..outcomes.phrases import count_of
from ..outcomes.stacks import asking_line, is_backward, is_in_library_call, is_in_trainer
from . import source
from .model import Made
from .parties import Party, Reason

_AFTER_THE_BATCHES = ("epoch_end", "on_train_end", "validation", "teardown")


def has_more_data(mine: Party, call: Made, theirs: Party) -> Reason | None:
    loader = call.loader
    short = loader and theirs.history.loader(loader.key)
    if not (loader and short and short.length is not None and (theirs.has_made(call) or not short.length)):
        return None
    most = call.batch if loader.length is None else loader.length
    shifted = _first_shifted(call, theirs)
    went_on = call.batch >= short.length or (shifted and shifted.batch == short.length + 1)
    if most <= short.length or not went_on:
        return None
    more = f"{mine.verb('has', 'have')} {most}{' or more' if loader.length is None else ''}"
    return Reason(
        "out_of_data",
        mine,
        "Every rank needs the same number of batches. Their DataLoader is made here:",
        source.own_frames(theirs.history.stack(short.made_at))[-1:],
        f"{theirs.name} ran out of data after {count_of(short.length, 'batch', 'batches')}, {more}",
    )


def was_skipped(mine: Party, call: Made, theirs: Party) -> Reason | None:
    """The others got further in the data with fewer calls."""
    other, stack = theirs.call, call.asked_at
    is_routine = is_backward(call.stack) or theirs.has_made(call)
    skipped = _first_shifted(call, theirs) or (
        call if other and is_routine and _is_behind(call, other) else None
    )
    if not skipped or (other and not mine.has_made(other) and source.conditions(other.asked_at, call.stack)):
        return None
    what = "a backward" if is_backward(call.stack) else f"this {call.site.op}"
    when = f"in step {skipped.step}" if skipped.step or not skipped.batch else f"in batch {skipped.batch - 1}"
    lines = source.likeliest(source.ways_past(stack)) or list(source.conditions(stack, theirs.stack))
    explanation = f"What one rank skips, every rank must skip.{_pointing(lines, 'skip it')}"
    if is_backward(stack) and is_in_library_call(stack, "closure") and not asking_line(stack):
        explanation = "Lightning skips it when training_step returns None. Return a loss on every rank."
    return Reason("skipped", mine, explanation, lines, f"{theirs.name} skipped {what} {when}", skipped.step)


def is_still_training(mine: Party, call: Made, theirs: Party) -> Reason | None:
    """The others are past a trainer's loop, or past its epoch before the data's end."""
    other, length = theirs.call, call.loader and call.loader.length
    is_past_epoch = other and any(word in (other.site.hook or "") for word in _AFTER_THE_BATCHES)
    left_early = not is_in_trainer(theirs.stack) or (is_past_epoch and other and other.batch < (length or 0))
    if other and _has_just_left_the_hook(call, other):  # so it ended the epoch too
        return None
    if not (
        left_early and is_in_trainer(call.stack) and not asking_line(call.stack) and theirs.has_made(call)
    ):
        return None
    summary = f"{theirs.name} left the training loop in step {call.step}, and {mine.name} went on"
    return Reason("left_loop", mine, "A decision to stop must be the same on every rank.", summary=summary)


def is_still_looping(mine: Party, call: Made, theirs: Party) -> Reason | None:
    """The others are past the project's own loop that this call is in."""
    exits, skips = source.ways_out(call.asked_at, theirs.stack), source.ways_past(call.asked_at)
    if not theirs.has_made(call) or exits is None:
        return None
    what = "backward" if is_backward(call.stack) else call.site.op
    fewer = f"{theirs.name} ran this {what} {count_of(theirs.times(call), 'time')}"
    summary = f"{fewer}, and {mine.name} {count_of(call.times(call.site.key), 'time')}"
    lines = source.likeliest([*skips, *exits])
    explanation = f"{theirs.name.capitalize()} skipped a turn of the loop, or left it sooner."
    return Reason("left_loop", mine, explanation + _pointing(lines, "do that"), lines, summary)


def _first_shifted(call: Made, theirs: Party) -> Made | None:
    """From this call of the same site on, the two ranks' calls were for different batches."""
    other = theirs.channel_of(call)
    if other is None:
        return None
    mine, found = call.channel, None
    for position in reversed(range(max(mine.first, other.first), min(call.position, other.end))):
        here, there = position - mine.first, position - other.first
        if mine.sites[mine.site[here]].key == other.sites[other.site[there]].key == call.site.key:
            if (mine.loader[here], mine.batch[here]) == (other.loader[there], other.batch[there]):
                return found
            found = Made(call.history, mine, position) if mine.loader[here] == other.loader[there] else None
    return None if mine.first or other.first else found  # it may have begun before what is known


def _is_behind(call: Made, other: Made) -> bool:
    """In the data; or, for a backward, in the optimizer's steps."""
    if is_backward(call.stack) and call.step < other.step:
        return True
    mine, theirs = call.loader, other.loader
    return mine is not None and theirs is not None and mine.key == theirs.key and call.batch < other.batch


def _has_just_left_the_hook(call: Made, other: Made) -> bool:
    previous = call.previous
    if not (previous and other.site.hook):
        return False
    return (previous.site.hook, previous.step) == (other.site.hook, other.step)


def _pointing(lines: Sequence[Frame], action: str) -> str:
    return f" {'These lines' if lines[1:] else 'This line'} can {action}:" if lines else ""
