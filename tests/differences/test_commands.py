"""`upgrade`, `bisect` and `scan` on toy releases that all pass."""

import shlex

import pytest

WRITES = "open('last', 'w').write('x'); import os; open(os.urandom(8).hex(), 'w')"
LINKS = "open('best', 'w').write('x'); import os; os.symlink('best', 'last')"
WARNS = "; import warnings; warnings.warn('going away')"


@pytest.fixture
def releases(index):
    index.releases(WRITES, WRITES, WRITES + WARNS, LINKS + WARNS, LINKS + WARNS, "raise KeyError('gone')")
    return index


@pytest.mark.slow
def test_upgrade_offers_a_bisect_for_each_difference_and_each_finds_its_release(releases, tmp_path):
    answer = releases.answer("upgrade job.py --from toylib==1 --to toylib==5 --env A=b --strict", code=1)
    assert [(each["what"], each["before"], each["after"]) for each in answer["differences"]] == [
        ("files", "not written", "a file"),
        ("files", "a file", "a link to best"),
        ("warnings", "no such warning", "UserWarning: going away"),
    ]
    assert not (tmp_path / "last").exists()
    for difference, release in zip(answer["differences"][1:], "43", strict=True):
        (command,) = difference["bisect"]
        assert command.endswith(" job.py --env A=b")
        found = releases.answer("", *shlex.split(command)[1:])
        assert (found["after"], found["difference"]["after"]) == (release, difference["after"])


@pytest.mark.slow
def test_bisect_and_scan_need_no_option(releases):
    printed = releases.sandbox.cli(*shlex.split("bisect job.py --package toylib --from 1 --to 5")).stdout
    assert "toylib 3 → 4\nThe file best\n  3  not written\n  4  a file\n" in printed
    scanned = releases.answer("scan job.py --package toylib --to 5")["releases"]
    assert [len(each["differences"]) for each in scanned] == [0, 0, 0, 2, 0]


def test_no_difference_says_what_was_compared(releases, script):
    script("", "runs/old")
    words = "upgrade job.py --from toylib==1 --to toylib==2 --strict --link runs"
    result = releases.sandbox.cli(*words.split())
    assert result.returncode == 0
    assert result.stdout.startswith("toylib 1 → toylib 2: no difference; on both it passed\n")
    assert "Compared: the status, 0 optimizer steps" in result.stdout
    assert "Not compared: what the job writes to runs, which --link shares.\n" in result.stdout


def test_a_failure_hides_what_merely_follows_from_it(releases):
    (difference,) = releases.answer("upgrade job.py --from toylib==5 --to toylib==6")["differences"]
    assert (difference["what"], difference["after"]) == ("status", "failed: KeyError: 'gone'")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("upgrade --to lightning==2.3.0 --ranks 2", "name the job"),
        ("upgrade job.py", "name the versions"),
        ("upgrade idle.py --from toylib==1 --to toylib==2", "never imported toylib"),
        ("bisect job.py --package toylib --from 1 --to 2 --follow wieghts", "weights"),
        ("scan job.py --package toylib --follow files --check true", "does not go with"),
        ("scan job.py --package toylib --follow files --repeat 2", "--repeat"),
        ("run job.py --strict --no-audit", "does not go with"),
    ],
)
def test_a_wrong_call(releases, script, words, complaint):
    script("pass", "idle.py")
    result = releases.sandbox.cli(*words.split())
    assert (result.returncode, complaint in result.stderr) == (2, True), result.stderr


def test_a_job_that_fails_on_both_sides_is_no_clean_bill(releases):
    result = releases.sandbox.cli(*shlex.split("upgrade job.py --from toylib==6 --to toylib==6 --strict"))
    assert result.returncode == 1
    assert "no difference as far as the job got, but on both it failed: KeyError" in result.stdout
