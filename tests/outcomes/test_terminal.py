import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddp_repro.comparing.step import Behaviour, Step
from ddp_repro.outcomes.terminal import without_control_codes

TRICKS = "\x1b]0;title\x07\x1b[2J\x9b31m\x1bP1$r\x1b\\\x08\r\u202e\u2066\x1b"
RAISES_THEM = f"""
    tricks = {TRICKS!a}
    print("out" + tricks + "put")
    def fail():
        raise type("Odd" + tricks, (Exception,), {{}})("mes" + tricks + "sage")
    fail.__code__ = fail.__code__.replace(co_name="na" + tricks + "me", co_filename="fi" + tricks + "le")
    fail()
"""


def commands_in(text):
    return {each for each in text if unicodedata.category(each) in ("Cc", "Cf", "Cs")} - {"\n", "\t"}


@pytest.mark.parametrize(
    "code",
    [
        "\x1b[1;31m",
        "\x9b2J",
        "\x1b]52;c;aGk=\x07",
        "\x1b]8;;https://example.test\x1b\\",
        "\x9d0;title\x9c",
        "\x1bP+q544e\x1b\\",
        "\x1b(0",
        "\x1b",
        "\x08\r\x07\x0e",
        "\u202e\u2067\u200f",
        "\udc9b",
    ],
    ids=ascii,
)
def test_a_code_goes_and_the_text_around_it_stays(code):
    assert without_control_codes(f"é\t{code}名\n") == "é\t名\n"


def test_a_string_that_is_never_closed_swallows_nothing():
    assert without_control_codes("\x1b]0;a\nrank 1 failed\x07") == "]0;a\nrank 1 failed"


@given(st.text(TRICKS))
def test_no_mix_of_codes_leaves_one(text):
    assert not commands_in(without_control_codes(text))


def test_run_and_inspect_pass_none_on(sandbox, script):
    job = script(RAISES_THEM)
    sandbox.cli("watch", "--dir", "shared", "--", sys.executable, job)
    for command in (["run", job], ["inspect", "shared"], ["inspect", "shared", "--json"]):
        told = sandbox.cli(*command).stdout
        assert "Odd" in told
        assert not commands_in(told)


def test_a_complaint_passes_none_on(sandbox):
    assert sandbox.cli("run", f"a{TRICKS}.py").stderr == "ddp-repro: no script at a.py\n"


def test_what_pytest_shows_of_an_outcome_passes_none_on(ddp, script):
    outcome = ddp.run(script(RAISES_THEM))
    assert "Odd: message" in repr(outcome)
    assert not commands_in(repr(outcome) + str(outcome))


def test_a_step_of_a_search_passes_none_on():
    assert Step("1.0", Behaviour("failed", "check", f"failed{TRICKS}")).words == "failed"
