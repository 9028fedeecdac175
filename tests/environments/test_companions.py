"""A release that no longer imports gets the companions of its day, and only those that it needs."""

import pytest

SCAN = "scan job.py --package toylib --python"


def on(day):
    return f'data-upload-time="{day}T12:00:00Z"'


@pytest.fixture
def history(index, python):
    """Each companion's release 3 dropped `old`, a year after toylib 1."""

    def publish(code, dated=True):
        when = on if dated else lambda day: ""
        for name in ("metrics", "colours", "deep"):
            needs = ["Requires-Dist: deep"] if name == "colours" else []
            for version, year in enumerate((2020, 2021, 2023), 1):
                index.publish(name, version, "old = 1" if version < 3 else "", needs, when(f"{year}-01-01"))
        needs = ["Requires-Dist: metrics>=1", "Requires-Dist: colours"]
        index.publish("toylib", 1, f"{code}\ndef work(): pass", needs, when("2022-01-01"))
        index.publish("toylib", 2, "def work(): pass", needs, when("2024-01-01"))
        index.install(python, "toylib")

    return publish


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "needs"),
    [
        ("import colours; from metrics import old", ["metrics<=2"]),
        ("import metrics, colours; metrics.old, colours.old", ["metrics<=2", "colours<=2"]),
        ("from deep import old", ["deep<=2"]),
        ("import metrics; assert hasattr(metrics, 'o' + 'ld')", ["metrics<=2"]),
        ("import metrics; assert hasattr(metrics, 'old'), \"'colours' is at fault\"", ["metrics<=2"]),
    ],
    ids=["one", "two", "indirect", "not named by the error", "another named by the error"],
)
def test_only_the_companions_that_it_needs_are_named(index, history, python, code, needs):
    history(code)
    releases = index.answer(SCAN, python)["releases"]
    assert [(each["status"], each["needs"]) for each in releases] == [("passed", needs), ("passed", [])]


def test_without_upload_times_the_oldest_allowed_is_tried(index, history, python):
    history("from metrics import old", dated=False)
    assert index.answer(SCAN, python)["releases"][0]["needs"] == ["metrics<=1"]


def test_a_release_that_is_broken_by_itself_blames_no_companion(index, history, python):
    history("from metrics import never_there")
    first = index.answer(SCAN, python)["releases"][0]
    assert (first["status"], first["needs"], first["changes"]) == ("untestable", [], [])


def test_a_pinned_companion_stays(index, history, python, script):
    history("from metrics import old")
    script("import metrics, toylib")
    assert index.answer(SCAN, python, "--with", "metrics==3")["releases"][0]["status"] == "untestable"


def test_a_companion_from_an_index_without_upload_times_is_installed(index, python):
    index.publish("helper", 1)
    index.publish("toylib", 1, "import helper\ndef work(): pass", ["Requires-Dist: helper"], on("2022-01-01"))
    assert index.answer("run job.py --with toylib==1 --python", python)["status"] == "passed"


def test_a_newer_pin_does_not_move_a_releases_day(index, history, python, script):
    history("from metrics import old")
    script("import colours, toylib")
    assert index.answer(SCAN, python, "--with", "colours==3")["releases"][0]["needs"] == ["metrics<=2"]
