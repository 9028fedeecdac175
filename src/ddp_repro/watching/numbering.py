"""Gives each process its rank, and tells the ranks from the processes that only launch them."""

from collections.abc import Sequence

from ..launching.launchers import Command
from .failures import acts_as_rank
from .process import Process


def number_ranks(
    processes: Sequence[Process], commands: Sequence[Command]
) -> tuple[dict[Process, int], list[Process]]:
    numbers = _numbers(processes, commands)
    return numbers, [process for process in processes if _only_launches(process, commands, numbers)]


def _numbers(processes: Sequence[Process], commands: Sequence[Command]) -> dict[Process, int]:
    """The rank that each process told torch; or its place in the layout, if two nodes claim the same."""

    def place(process: Process) -> int:
        first = commands[process.launch or 0].first_rank
        if process.given_rank is not None:
            return process.given_rank
        if process.local_rank is not None or process.is_root:
            return first + (process.local_rank or 0)
        if process.is_rank:
            return first if process.claimed_rank is None else process.claimed_rank
        if process.hinted_rank is not None and (process.is_program or acts_as_rank(process)):
            return process.hinted_rank
        return claim(process.parent) if process.parent else first

    def claim(process: Process) -> int:
        return place(process) if process.claimed_rank is None else process.claimed_rank

    claimed = {process: claim(process) for process in processes}
    owners = {(number, process.launch) for process, number in claimed.items()}
    if len(owners) == len(set(claimed.values())):
        return claimed
    return {process: place(process) for process in processes}


def _only_launches(process: Process, commands: Sequence[Command], numbers: dict[Process, int]) -> bool:
    if acts_as_rank(process):
        return False
    ranks = [other for other in numbers if acts_as_rank(other)]
    if process.is_root:
        is_a_wrapper = not process.is_python and any(other.parent is process for other in numbers)
        replaced = any(numbers[rank] == numbers[process] for rank in ranks)
        return is_a_wrapper or replaced or not commands[process.launch or 0].is_rank
    if process.parent and process.parent.is_rank:
        return False
    if process.is_program:
        return any(rank.launch == process.launch for rank in ranks) and (
            process.hinted_rank is None or any(rank.parent is process for rank in ranks)
        )
    return (
        process.parent is not None
        and process.parent in numbers
        and _only_launches(process.parent, commands, numbers)
    )
