"""Picks the views of the latest job in a folder, and puts them on one clock."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

from msgspec.structs import replace

from .view import HEARTBEAT, View

_LONGEST_JOIN = 60.0


def end_of(view: View) -> float:
    return view.start + view.seconds


def latest_attempt(views: Sequence[View]) -> list[View]:
    job = max(views, key=lambda view: view.start).place.job
    by_task = defaultdict(list)
    for view in sorted(views, key=lambda view: view.start):
        if view.place.job == job:
            by_task[_task_of(view)].append(view)
    restarts = [pair for alike in by_task.values() for pair in pairwise(alike) if _is_restart(*pair)]
    old, new = ({id(pair[side]) for pair in restarts} for side in (0, 1))
    # A task that has not come again must not be stood in for by its earlier self.
    cutoff = max((end_of(earlier) for earlier, _ in restarts), default=0.0)
    current = [view for alike in by_task.values() for view in alike if id(view) not in old]
    times = Counter(_task_of(later) for _, later in restarts)
    most = max(times.values(), default=0)
    return [
        view
        for view in current
        if view.start >= cutoff or (id(view) in new and times[_task_of(view)] == most)
    ]


def _task_of(view: View) -> int | str:
    return view.place.node if view.place.task is None else view.place.task


def _is_restart(earlier: View, later: View) -> bool:
    # Watchers that have no number may share a host.
    surely_over = earlier.ended or earlier.place.task is not None
    return later.start > end_of(earlier) + (0 if surely_over else 3 * HEARTBEAT)


def on_one_machine(views: Sequence[View]) -> bool:
    return all(view.clock for view in views) and len({view.clock.boot for view in views if view.clock}) == 1


def on_one_clock(views: Sequence[View]) -> list[View]:
    """Some file systems stamp files with each node's own clock. Ranks join their group together, though."""
    if on_one_machine(views) and (first := views[0].clock):
        return [replace(v, start=views[0].start + v.clock.start - first.start) for v in views if v.clock]
    joins = [view.start + view.joined_at for view in views if view.joined_at is not None]
    if not joins:
        return list(views)
    joined = median_low(joins)
    return [
        replace(view, start=joined - view.joined_at)
        if view.joined_at is not None and abs(view.start + view.joined_at - joined) > _LONGEST_JOIN
        else view
        for view in views
    ]
