"""Which rank is at fault, and which errors only follow from another rank's."""

import re
from collections.abc import Iterator, Sequence

from .handlers import is_held_up
from .model import Cause, Error, Rank
from .stacks import is_in_collective

LEFT_EARLY = "LeftEarly"
_LOST_PEER = re.compile(
    r"Connection (closed|reset) by (remote )?peer|Connection was likely closed|Connection refused|Broken pipe"
    r"|Socket closed|remote process exited|connectFullMesh failed",
    re.IGNORECASE,
)
_TIMEOUT = re.compile(r"timed out|timeout", re.IGNORECASE)
_TORCHS_WORDS = re.compile(
    r"\bgloo/|\bGloo connectFullMesh|\bNCCL |\bc10d\b|\bTCPStore\b|Did the remote server"
)
_RELAYED = {"ProcessRaisedException", "ProcessExitedException", "ChildFailedError"}
_CLOCK_SLACK = 1.0  # between nodes


def root_of(error: Error) -> Error:
    """The rank's own exception, if that only met a lost peer on its way out."""
    # Lightning 1.x hides a lone rank's exception inside one of its own.
    if error.type == "DeadlockDetectedException" and error.after:
        return root_of(error.after)
    for link in chain_of(error):
        earlier = link.after
        is_secondary = _is_torchs(link, _LOST_PEER) or _is_torchs(link, _TIMEOUT)
        if (
            earlier
            and is_secondary
            and "Exception" in (earlier.type, *earlier.bases)
            and is_held_up(earlier, link.stack)
        ):
            return root_of(earlier)
    return error


def is_echo(error: Error) -> bool:
    """Also when the job wrapped it in an exception of its own."""
    return any(link.type in _RELAYED or _is_torchs(link, _LOST_PEER) for link in chain_of(error))


def follows_from_a_collective(error: Error) -> bool:
    """Calls that do not fit show as torch's own errors, or as garbage that it cannot unpickle."""
    return is_echo(error) or _only_waited(error) or any(map(_is_from_c10d, chain_of(error)))


def _is_from_c10d(error: Error) -> bool:
    is_garbage = any(frame.function == "_tensor_to_object" for frame in error.stack)
    is_too_large = is_in_collective(error.stack) and "allocate" in error.message
    return is_garbage or is_too_large or bool(_TORCHS_WORDS.search(error.message))


def find_cause(ranks: Sequence[Rank], launchers: Sequence[Rank], gave_up: bool) -> Cause | None:
    """`gave_up` says that the job is hung or out of time, so that those who wait do so in vain."""
    numbered = [*((rank.rank, rank) for rank in ranks), *((None, rank) for rank in launchers)]
    failed = [(number, rank, rank.error) for number, rank in numbered if rank.error]
    failed.sort(
        key=lambda each: (each[1].echo, _only_waited(each[2]), each[0] is None, each[1].seconds or 0.0)
    )
    first = None
    if failed:
        number, rank, error = failed[0]
        first = _cause(number, error)
        if not (rank.echo or _only_waited(error)):
            return first
    elif not gave_up:
        return None
    held = (_cause(number, r.held_up) for number, r in numbered if r.held_up and not is_echo(r.held_up))
    return next(held, None) or _left_early(ranks) or first


def _cause(rank: int | None, error: Error) -> Cause:
    return Cause(rank, error.type, error.message, error.stack)


def _left_early(ranks: Sequence[Rank]) -> Cause | None:
    let_down = [rank.seconds or 0.0 for rank in ranks if rank.error and _missed_a_peer(rank.error)]
    is_awaited = any(r.status == "hung" and r.stack and r.stack[-1].in_torch for r in ranks)
    needed_until = min(let_down) + _CLOCK_SLACK if let_down else float("inf") if is_awaited else 0.0
    # One that still runs could be in another group by now.
    gone = [
        (r.left, r.rank)
        for r in ranks
        if r.left and r.left.seconds < needed_until and (let_down or r.status == "passed")
    ]
    if not gone:
        return None
    left, number = min(gone, key=lambda each: each[0].seconds)
    return Cause(number, LEFT_EARLY, "left without an error while other ranks still needed it", left.stack)


def _missed_a_peer(error: Error) -> bool:
    return _only_waited(error) or any(_is_torchs(link, _LOST_PEER) for link in chain_of(error))


def _only_waited(error: Error) -> bool:
    return any(_is_torchs(link, _TIMEOUT) for link in chain_of(error))


def _is_torchs(error: Error, words: re.Pattern[str]) -> bool:
    """A job has connections of its own, and they fail in the same words."""
    found = words.search(error.message)
    if not found:
        return False
    kinds = (error.type, *error.bases)
    if _TORCHS_WORDS.search(error.message) or any(re.fullmatch(r"Dist\w*Error", kind) for kind in kinds):
        return True
    if "RuntimeError" not in kinds or not error.stack or error.stack[-1].source.startswith("raise"):
        return False
    return "/torch/distributed/" in error.stack[-1].file or found[0] == error.message


def chain_of(error: Error | None) -> Iterator[Error]:
    while error:
        yield error
        error = error.after
