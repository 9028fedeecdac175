from hypothesis import given
from hypothesis import strategies as st

from ddp_repro.outcomes.model import Cause, Error, Frame, Outcome, Rank
from ddp_repro.outcomes.phrases import name_ranks
from ddp_repro.outcomes.report import report

C10D = "/env/site-packages/torch/distributed/distributed_c10d.py"


def waiting(rank, call, line):
    return Rank(rank=rank, status="hung", stack=(Frame("train.py", line, "main"), Frame(C10D, 1, call)))


def test_ranks_in_the_same_place_are_folded():
    ranks = [
        waiting(rank, "barrier", 9) if rank == 5 else waiting(rank, "all_reduce", 7) for rank in range(32)
    ]
    text = report(Outcome(status="hung", seconds=1, ranks=tuple(ranks)))
    assert "ranks 0-4, 6-31 wait in all_reduce at train.py:7\n" in text
    assert "rank 5 waits in barrier at train.py:9" in text
    assert len(text.splitlines()) < 20


def test_the_cause_leads_and_echoes_take_one_line():
    echo = Error("RuntimeError", "Connection closed by peer\nadvice", stack=(Frame(C10D, 1, "barrier"),))
    ranks = [Rank(rank=rank, status="failed", error=echo, echo=True, output="noise") for rank in range(3)]
    ranks.append(
        Rank(rank=3, status="failed", error=Error("KeyError", "'loss'"), output="\x1b[31mred\x1b[0m")
    )
    text = report(
        Outcome(status="failed", seconds=1, cause=Cause(3, "KeyError", "'loss'"), ranks=tuple(ranks))
    )
    assert text.split("\n\n")[:4] == [
        "failed after 1.0 s: rank 3: KeyError: 'loss'",
        "rank 3 failed\n  KeyError: 'loss'",
        "ranks 0-2 then failed: RuntimeError: Connection closed by peer",
        "output of rank 3\n  | red",
    ]


@given(st.sets(st.integers(0, 31), min_size=1))
def test_folded_numbers_name_exactly_those_ranks(numbers):
    spans = [span.split("-") for span in name_ranks(numbers).partition(" ")[2].split(", ")]
    assert [n for span in spans for n in range(int(span[0]), int(span[-1]) + 1)] == sorted(numbers)
