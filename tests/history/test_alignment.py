"""Generated histories, with a fault planted in them or none."""

from collections import Counter
from typing import NamedTuple

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ddp_repro.history.divergence import with_divergence
from ddp_repro.history.model import Channel, History, Site, pack, unpack
from ddp_repro.outcomes.model import Frame, Outcome, Rank

OPS = ("all_reduce", "barrier", "broadcast")
END, STRAY, BRANCH = 90, 91, 100


class Call(NamedTuple):
    line: int
    op: str
    step: int


def history(calls, size, kept):
    lines = list(dict.fromkeys(call.line for call in calls))
    totals, first = Counter(call.line for call in calls), {call.line: call for call in reversed(calls)}
    sites = [
        Site(line, first[line].op, (place,), total=totals[line], first_step=first[line].step)
        for place, line in enumerate(lines)
    ]
    known = calls[-kept:]
    nothing = [0] * len(known)
    channel = Channel(
        name="0",
        members=tuple(range(size)),
        is_pair=False,
        sites=sites,
        first=len(calls) - len(known),
        site=[lines.index(call.line) for call in known],
        form=[hash(call.op) for call in known],
        root=[-1] * len(known),
        shapes=[""] * len(known),
        step=[call.step for call in known],
        loader=nothing,
        batch=nothing,
        number=list(range(len(known))),
    )
    return unpack(
        pack(History([Frame("/nowhere/train.py", line, "main") for line in lines], {"0": channel})), History
    )


def divergence(made, finished=(), status="hung", waited=60.0, kept=2048):
    ranks = tuple(
        Rank(
            rank=rank,
            status="passed" if rank in finished else status,
            steps=calls[-1].step if calls else 0,
            since_collective=waited,
        )
        for rank, calls in enumerate(made)
    )
    histories = {rank: history(calls, len(made), kept) for rank, calls in enumerate(made)}
    return with_divergence(Outcome(status=status, seconds=1, ranks=ranks), histories).divergence


def on_gloo(programs):
    """Each rank goes on until a call has no partner that fits. Also returns those that finished."""
    fitting = 0
    while all(calls[fitting:] for calls in programs) and len({calls[fitting].op for calls in programs}) == 1:
        fitting += 1
    finished = [rank for rank, calls in enumerate(programs) if len(calls) == fitting]
    return [calls[: fitting + 1] for calls in programs], finished


@st.composite
def healthy(draw, fewest_steps=1):
    """A loop and a last call. Some calls come only now and then, and some from a branch for each rank."""
    body = draw(st.lists(st.tuples(st.sampled_from(OPS), st.booleans(), st.integers(1, 3)), max_size=4))
    body = [("all_reduce", False, 1), *body]
    count, has_optimizer = fewest_steps + draw(st.integers(0, 12)), draw(st.booleans())
    return [
        [
            *(
                Call(line + (BRANCH if is_branch and rank else 0), op, step if has_optimizer else 0)
                for step in range(count)
                for line, (op, is_branch, every) in enumerate(body, 1)
                if step % every == 0
            ),
            Call(END, "all_gather", count if has_optimizer else 0),
        ]
        for rank in range(draw(st.integers(2, 5)))
    ]


def with_stray(data, programs):
    rank = data.draw(st.integers(0, len(programs) - 1))
    # Just before a branch's first call, nothing tells a stray call from it.
    firsts = {call.line: at for at, call in reversed(list(enumerate(programs[1], 1))) if call.line > BRANCH}
    at = data.draw(st.integers(max(firsts.values(), default=0), len(programs[rank]) - 1))
    ops = data.draw(st.lists(st.sampled_from(OPS), min_size=1, max_size=3))
    step = programs[rank][max(at - 1, 0)].step
    programs[rank][at:at] = [Call(STRAY + place, op, step) for place, op in enumerate(ops)]
    return rank


def line_of(found, rank):
    return next(call.stack[-1].line for call in found.calls if rank in call.ranks)


@given(healthy())
def test_ranks_that_all_made_their_calls_did_not_part(programs):
    assert divergence(programs) is None


@given(healthy(), st.data())
def test_a_healthy_job_at_any_moment_has_at_most_a_late_rank(programs, data):
    done = data.draw(st.integers(0, len(programs[0]) - 1))
    ahead = [data.draw(st.integers(0, 3)) for _ in programs]
    made = [calls[: done + more] for calls, more in zip(programs, ahead, strict=True)]
    assert divergence(made, status="timed_out", waited=0.1) is None
    found, fewest = divergence(made, status="timed_out"), min(map(len, made))
    slowest = tuple(rank for rank, calls in enumerate(made) if len(calls) == fewest)
    if len(slowest) == len(made):
        assert found is None
    else:
        assert (found.kind, found.calls[0].ranks, found.calls[0].op) == ("late", slowest, None)


@settings(max_examples=400)
@given(healthy(), st.data())
def test_the_divergence_holds_the_stray_call_however_late_the_job_stalls(programs, data):
    rank = with_stray(data, programs)
    found = divergence(*on_gloo(programs))
    assert STRAY <= line_of(found, rank) < BRANCH
    if found.kind != "different_calls":
        assert found.calls[0].ranks == (rank,)


@given(healthy(), st.data())
def test_calls_that_paired_harmlessly_are_not_blamed_for_a_later_stall(programs, data):
    at = data.draw(st.integers(0, len(programs[0]) - 2))
    programs[0][at] = programs[0][at]._replace(line=STRAY)
    programs[0][-1] = programs[0][-1]._replace(line=STRAY + 1, op="reduce")
    assert line_of(divergence(*on_gloo(programs)), 0) == STRAY + 1


@given(healthy(fewest_steps=40), st.data())
def test_a_stray_call_is_named_after_it_has_left_the_kept_calls(programs, data):
    programs = [[call._replace(op="barrier") for call in calls[:-1]] + calls[-1:] for calls in programs]
    at = data.draw(st.integers(0, 5))
    programs[1].insert(at, Call(STRAY, "barrier", programs[1][at].step))
    assume(not any(call.line > BRANCH for call in programs[1]))
    found = divergence(*on_gloo(programs), kept=20)
    assert (found.kind, found.calls[0].ranks, found.lines[0].line) == ("earlier_call", (1,), STRAY)
