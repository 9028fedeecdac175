"""The one rule for what fails a job. docs/verdicts.md gives it in words."""

import math
import re
import signal
from collections.abc import Collection, Sequence

from ..outcomes.model import Error
from .process import Process

LONGEST_DEATH = 120.0
"""A job that outlives a signal by more has shrugged it off."""
_SKIPS = ("Skipped", "SkipTest", "XFailed")
_NO_SCRIPT = re.compile(r"-?|-[bBEIOPqsSuv]*c")  # code from stdin, or after `-c`
_START_SPREAD = 5.0  # a peer may still be starting when a rank fails


def fails_the_job(process: Process, everyone: Collection[Process], is_over: bool) -> bool:
    """Until the job `is_over`, a parent may yet deal with a failed child that is not a rank."""
    if error_of(process) is None:
        return False
    if process.is_root:
        return True
    if was_restarted(process, everyone):
        return False
    if acts_as_rank(process):
        return not _was_dismissed(process)
    if process.is_program:
        return is_over and not _was_a_side_step(process, everyone)
    return is_over and _went_unnoticed(process, everyone)


def is_beyond_repair(process: Process, everyone: Collection[Process]) -> bool:
    """Whether this failure holds other ranks up for good, so that the job may be ended."""
    if process.raised and process.raised.type in _SKIPS:  # another rank may yet really fail
        return False
    if process.is_root or (process.is_rank and process.parent and process.parent.is_rank):
        return not process.may_restart
    failed_at = process.error_at or process.ended_at or 0.0
    peers = (other for other in everyone if other.is_rank and other.ended_at is None and other is not process)
    return not process.may_restart and any(peer.started_at < failed_at + _START_SPREAD for peer in peers)


def error_of(process: Process) -> Error | None:
    """What went wrong in the process itself, whether or not the job cares."""
    code = process.exit_code
    if process.raised:
        return process.raised
    if process.ended_at is None or process.is_actor or aborted_in_shutdown(process):
        return None
    if process.terminated and _was_stopped_early(process):
        return Error("SIGTERM", "stopped early by SIGTERM", stack=process.terminated.stack)
    if code == 0 or (process.finished_cleanly and (code is None or was_ended_by_launcher(process))):
        if process.calls and not process.returned:
            return Error(
                "SystemExit", "exited with code 0 before the function returned", stack=process.exit_stack
            )
        return None
    # A launcher may end a rank that is already on its way out.
    was_leaving = (process.finished and not process.finished_cleanly) or was_ended_by_launcher(process)
    if process.swallowed and (code is None or code > 0 or was_leaving):
        return process.swallowed
    if code is None:
        return Error("UnknownExit", "ended before its script did, and its parent kept the reason")
    if code > 0:
        return Error("SystemExit", f"exited with code {code}", stack=process.exit_stack)
    sender = process.signalled.frame if process.signalled and process.signalled.number == -code else None
    origin = f", sent from {sender.file}:{sender.line}" if sender else ""
    return Error(signal_name(-code), f"killed by {signal_name(-code)}{origin}", stack=process.dumped_stack)


def aborted_in_shutdown(process: Process) -> bool:
    """torch does this now and then to a healthy script that has not destroyed its group."""
    return process.finished_cleanly and process.exit_code == -signal.SIGABRT


def was_ended_by_launcher(process: Process) -> bool:
    return process.signalled is not None and process.signalled.frame.in_library


def signal_name(number: int) -> str:
    return next((member.name for member in signal.Signals if member == number), f"signal {number}")


def acts_as_rank(process: Process) -> bool:
    """Also one that would have joined a group, had it got that far."""
    parent = process.parent
    is_meant_as_rank = process.task and process.hinted_rank is not None and not (parent and parent.is_rank)
    return process.is_rank or bool(is_meant_as_rank and not _was_ended_by_its_parent(process))


def was_restarted(process: Process, everyone: Collection[Process]) -> bool:
    """The same work was started again after it had ended, by something that knew how it had ended."""
    siblings = (other for other in everyone if (other.parent, other.task) == (process.parent, process.task))
    is_known = not process.task or any(each.is_heeded and not _follows(each, process) for each in siblings)
    if process.is_root or process.ended_at is None or not is_known:
        return False
    return any(
        _follows(other, process)
        and (other.launch, other.task) == (process.launch, process.task)
        and _local_number(other) == _local_number(process)
        and (process.task or _repeats(other.command, process.command))
        and (not process.is_program or other.variables == process.variables)
        for other in everyone
    )


def _repeats(command: Sequence[str], earlier: Sequence[str]) -> bool:
    """In the same order: a sweep's next command may have the same values for other options."""
    missing, added = list(earlier), []
    for word in command:
        if missing[:1] == [word]:
            del missing[0]
        else:
            added.append(word)
    return not missing and (not added or "resume" in " ".join(added).lower())


def _local_number(process: Process) -> int:
    """Its place on its node, which a restart keeps where the ranks may be dealt anew."""
    numbers = (process.local_rank, process.given_rank, process.hinted_rank, process.claimed_rank)
    return next((number for number in numbers if number is not None), 0)


def _follows(later: Process, earlier: Process) -> bool:
    """A program's end is noticed late, so its last sign of life stands for that."""
    last_words = earlier.finished.time if earlier.finished else earlier.error_at or 0.0
    end = max(last_words, earlier.alive_at) if earlier.is_program else earlier.ended_at or math.inf
    return later.started_at > end


def _was_stopped_early(process: Process) -> bool:
    """A SIGTERM from another process of the job is the job's own business."""
    ran_to_its_end = process.returned or (process.finished is not None and process.finished.to_the_end)
    if process.signalled and process.signalled.number == signal.SIGTERM:
        return process.signalled.sender == process.pid and not ran_to_its_end
    lived_on = (process.ended_at or 0.0) - (process.terminated.time if process.terminated else 0.0)
    return lived_on < LONGEST_DEATH


def _was_ended_by_its_parent(process: Process) -> bool:
    sender = process.signalled.sender if process.signalled else None
    return not process.raised and process.parent is not None and sender == process.parent.pid


def _was_dismissed(process: Process) -> bool:
    return _was_ended_by_its_parent(process) and (process.is_pooled or process.left_group is not None)


def _was_a_side_step(program: Process, everyone: Collection[Process]) -> bool:
    """Whether a shell script was run for another program than this one."""
    others = [other for other in everyone if other.is_program and other is not program]
    scripts = [other for other in others if _is_script(other)]
    if any(other.is_rank and other.parent is program for other in everyone):
        return False
    if not _is_script(program):
        return bool(scripts) or any(_follows(other, program) for other in others)
    if "torch" in program.versions:
        return False
    if not (program.raised or program.finished or program.dumped_stack):  # a server, killed at the end
        alongside = [other for other in scripts if not (_follows(program, other) or error_of(other))]
        return any("torch" in other.versions or not program.is_piped for other in alongside)
    return not program.is_piped and any(
        _follows(other, program) and _local_number(other) == _local_number(program) for other in scripts
    )


def _is_script(program: Process) -> bool:
    words = iter(program.command)
    for word in words:
        if word in ("-W", "-X"):
            next(words, None)  # its value is no script
        elif _NO_SCRIPT.fullmatch(word):
            return False
        elif not word.startswith("-"):
            break
    return bool(program.command)


def _went_unnoticed(child: Process, everyone: Collection[Process]) -> bool:
    parent = child.parent
    if child.is_heeded or parent is None or parent not in everyone or was_restarted(parent, everyone):
        return False
    outlived_parent = parent.finished and (child.error_at or child.ended_at or 0.0) > parent.finished.time
    return not (
        outlived_parent or (child.signalled and not child.raised and child.signalled.sender != child.pid)
    )
