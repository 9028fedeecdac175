"""The command, on toy releases that uv really installs."""

import json
import os
import signal
import socket
import subprocess

import psutil
import pytest

OK, BOOM, OTHER, HANG = "pass", "raise KeyError('boom')", "raise OSError('other')", "threading.Event().wait()"
BISECT = "bisect job.py --package toylib --from 1 --to 5"


def ends(answer):
    return answer["before"], answer["after"]


@pytest.mark.parametrize(
    ("bodies", "expected", "symptom"),
    [
        ([OK, OK, OK, BOOM, BOOM], ("3", "4"), "failed: KeyError: 'boom'"),
        pytest.param([BOOM, OK, OK, OK, OK], ("1", "2"), "failed: KeyError: 'boom'", marks=pytest.mark.slow),
        ([OK, OK, OK, OK, HANG], ("4", "5"), "hung: rank 0 in wait"),
        pytest.param(
            [OK, OK, OTHER, OK, BOOM], ("4", "5"), "failed: KeyError: 'boom'", marks=pytest.mark.slow
        ),
    ],
    ids=["break", "fix", "hang", "around another failure"],
)
def test_the_change_is_found(index, bodies, expected, symptom):
    index.releases(*bodies)
    answer = index.answer(BISECT)
    assert (ends(answer), answer["symptom"], answer["untestable"]) == (expected, symptom, [])
    tried = [step["version"] for step in answer["steps"]]
    assert set(tried[:2]) == {"1", "5"}
    assert min(map(tried.count, expected)) > 2
    assert answer["command"] == f"ddp-repro {BISECT} --json"


def test_a_release_that_blurs_the_answer_is_named(index, sandbox):
    index.releases(OK, OK, OTHER, BOOM, BOOM)
    result = sandbox.cli(*BISECT.split())
    assert result.stdout.startswith("Likely, not yet confirmed: toylib 2 → 4\ntoylib 2 → 4\n")
    assert "fail in another way, which may hide the same fault:\n  3 failed" in result.stdout
    assert "could not be judged:\n  3 failed: OSError: other" in result.stdout
    assert "toylib 5: failed" in result.stderr
    assert sandbox.leftovers() == []


@pytest.mark.slow
def test_two_failures_need_a_symptom(index):
    index.releases(OTHER, OTHER, OK, BOOM, BOOM)
    refusal = index.answer(BISECT, code=1)
    assert (refusal["problem"], ends(refusal)) == ("two_symptoms", (None, None))
    assert list(map(ends, refusal["boundaries"])) == [("2", "3"), ("3", "4")]
    answer = index.answer(BISECT, "--symptom", "boom")
    assert (ends(answer), "1" in answer["may_hide"]) == (("3", "4"), True)


def test_with_json_the_likely_answer_goes_to_standard_error_before_any_repeat(index, sandbox):
    index.releases(OK, OK, BOOM, BOOM, BOOM)
    result = sandbox.cli(*BISECT.split(), "--json")
    search, _, confirming = result.stderr.partition("Likely, not yet confirmed: toylib 2 → 3\n")
    assert ("again" in search, "again" in confirming) == (False, True)
    assert ends(json.loads(result.stdout)) == ("2", "3")


@pytest.mark.slow
def test_a_failure_that_goes_and_returns_is_told_apart_from_a_need(index, script, sandbox):
    for version in (1, 2):
        index.publish("toycolours", version)
    script("__version__ = '2'", name="site/toycolours/__init__.py")
    script("Name: toycolours\nVersion: 2\n", name="site/toycolours-2.dist-info/METADATA")
    for version, body in enumerate([BOOM, OK, OK, OK, BOOM], 1):
        newest = 1 if version < 4 else 2
        work = f"import toycolours\ndef work():\n assert int(toycolours.__version__) <= {newest}\n {body}"
        extra = ["Provides-Extra: bar", f"Requires-Dist: toycolours<{newest + 1}; extra == 'bar'"]
        index.publish("toylib", version, work, extra)
    sandbox.env["PYTHONPATH"] = os.pathsep.join(
        [str(sandbox.cwd / "site"), sandbox.env.get("PYTHONPATH", "")]
    )
    answer = index.answer(BISECT)
    assert (ends(answer), answer["companions_explain"], answer["untestable"]) == (("4", "5"), False, [])
    found = [(*ends(each), each["companions_explain"]) for each in answer["boundaries"]]
    assert found == [("1", "2", False), ("3", "4", True), ("4", "5", False)]


@pytest.mark.slow
def test_another_exit_code_is_another_change(index, sandbox):
    index.releases(OK, *(f"raise SystemExit({code})" for code in (2, 2, 3, 3)))
    told = sandbox.cli(*BISECT.split()).stdout
    assert "The job's behaviour changes 2 times in this range." in told
    assert (
        "toylib 3 → 4\n  3 failed: SystemExit: exited with code 2\n  4 failed: SystemExit: exited with code 3"
        in told
    )


def test_scan_splits_at_a_number_but_not_at_what_differs_in_every_run(index, sandbox):
    noise = "{object()} in {__import__('tempfile').mkdtemp()}, job {__import__('time').time_ns()}"
    index.releases(*(f'raise ValueError(f"got {count} from {noise}")' for count in (4, 4, 8, 8, 8)))
    lines = sandbox.cli("scan", "job.py", "--package", "toylib").stdout.splitlines()
    assert [" ".join(line.split()) for line in lines[1:]] == [
        "1 to 2 (2) failed: ValueError: got 4 from <object object at …> in …, job …",
        "3 to 5 (3) failed: ValueError: got 8 from <object object at …> in …, job …",
    ]


@pytest.mark.slow
def test_a_job_with_a_fixed_port_is_not_called_flaky(index):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    listen = f"import socket, time; server = socket.create_server({address}); time.sleep(0.5)"
    index.releases(listen, f"{listen}; {BOOM}")
    assert ends(index.answer("bisect job.py --package toylib --from 1 --to 2")) == ("1", "2")


def test_ends_that_behave_alike_get_no_guess(index):
    index.releases(OK, OK, BOOM, OK, OK)
    answer = index.answer(BISECT, code=1)
    assert (answer["problem"], ends(answer)) == ("alike", (None, None))


def every_other_run(counter):
    return f"f = open('{counter}' + __version__, 'a'); f.write('x'); f.flush(); assert f.tell() % 2"


def test_a_flaky_job_is_called_flaky_and_repeat_serves_it(index):
    sometimes = every_other_run(index.folder / "runs")
    index.releases(OK, OK, sometimes, sometimes, sometimes)
    assert index.answer(BISECT, code=1)["problem"] == "flaky"
    assert ends(index.answer(BISECT, "--repeat", "2")) == ("2", "3")


@pytest.mark.slow
def test_a_printed_number_is_followed(index):
    index.releases(*(f"print('loss:', {loss})" for loss in (1.0, 1.01, 1.02, 2.0, 2.0)))
    compare = ["--compare", r"loss: (\S+)", "--tolerance"]
    assert ends(index.answer(BISECT, *compare, "5%")) == ("3", "4")
    assert index.answer(BISECT, *compare, "1.5", code=1)["problem"] == "alike"


def test_a_number_whose_noise_overlaps_is_refused(index):
    counts = f"f = open('{index.folder}/n' + __version__, 'a'); f.write('x')"
    index.releases(*[f"{counts}; print(f.tell() + int(__version__) / 5)"] * 5)
    assert index.answer(BISECT, "--compare", r"(\S+)", code=1)["problem"] == "noise"


def test_a_check_judges_what_a_step_wrote(index):
    index.releases(
        *(f"open('result', 'a').write('{word}')" for word in ("good", "good", "bad", "bad", "bad"))
    )
    assert ends(index.answer(BISECT, "--check", "grep -qx good result")) == ("2", "3")


def test_a_project_that_resumes_bisects_rightly_and_stays_as_it_was(index, script, sandbox):
    index.releases(OK, OK, BOOM, BOOM, BOOM)
    script("""
        import pathlib, toylib
        checkpoint = pathlib.Path("runs/last.ckpt")
        if checkpoint.read_text() != "done":
            checkpoint.write_text("done")
            toylib.work()
    """)
    script("half", name="runs/last.ckpt")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in sandbox.cwd.rglob("*")}

    before = files()
    assert ends(index.answer(BISECT)) == ("2", "3")
    assert files() == before


@pytest.mark.slow
def test_a_companion_that_explains_the_change_is_named(index):
    index.publish("helper", 1)
    index.publish("helper", 2, BOOM)
    for version in range(1, 6):
        wanted = "helper==1" if version < 3 else "helper>=1"
        index.publish("toylib", version, "def work(): import helper", [f"Requires-Dist: {wanted}"])
    answer = index.answer(BISECT)
    assert (ends(answer), answer["companions_explain"]) == (("2", "3"), True)
    assert answer["changes"] == [{"name": "helper", "was": "1", "now": "2"}]


@pytest.mark.slow
def test_only_the_extra_that_is_too_old_is_blamed(index, script, sandbox):
    for name, version in [("parser", 1), ("parser", 2), ("colours", 1), ("colours", 2)]:
        index.publish(f"toy{name}", version)
    for name, version in [("toyparser", 1), ("toycolours", 2)]:
        script(f"__version__ = '{version}'", name=f"site/{name}/__init__.py")
        script(f"Name: {name}\nVersion: {version}\n", name=f"site/{name}-{version}.dist-info/METADATA")
    for version in (1, 2):
        work = f"import toycolours, toyparser\ndef work(): assert int(toyparser.__version__) >= {version}"
        extras = [
            f"Requires-Dist: {need}; extra == 'cli'" for need in (f"toyparser>={version}", "toycolours<2")
        ]
        index.publish("toylib", version, work, ["Provides-Extra: cli", *extras])
    words = "bisect job.py --package toylib --from 1 --to 2"
    told = sandbox.cli(*words.split(), PYTHONPATH=str(sandbox.cwd / "site")).stdout
    assert "2 needs a newer toyparser: " in told
    assert "toycolours" not in told


@pytest.mark.slow
def test_git_goes_on_to_the_commit_and_leaves_the_checkout_alone(index, tmp_path_factory):
    index.releases(OK, BOOM)
    checkout = tmp_path_factory.mktemp("checkout")
    (checkout / "toylib").mkdir()

    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", "-C", checkout, *identity, *words], text=True).strip()

    git("init", "--quiet")
    for number, body in enumerate([OK, OK, OK, BOOM, BOOM, BOOM]):
        (checkout / "toylib/__init__.py").write_text(f"def work(): {body}  # {number}")
        git("add", ".")
        git("commit", "-m", f"Change {number}")
    git("tag", "v1", "HEAD~5")
    git("tag", "v2")
    (checkout / "toylib/__init__.py").write_text("work in progress")
    answer = index.answer("bisect job.py --package toylib --from 1 --to 2 --git", checkout)
    assert (answer["after"], answer["commit_title"]) == (git("rev-parse", "HEAD~2"), "Change 3")
    assert git("status", "--short", "--branch").splitlines()[1:] == [" M toylib/__init__.py"]


@pytest.mark.parametrize("jobs", [pytest.param(1, marks=pytest.mark.slow), 3])
def test_scan_shows_a_bug_that_came_went_and_came_back(index, sandbox, jobs):
    index.releases(OK, BOOM, BOOM, OK, BOOM)
    index.publish("toylib", "6rc1")
    index.publish("toylib", "6", attributes='data-yanked=""')
    index.publish("toylib", "7", metadata=["Requires-Dist: nowhere"])
    releases = index.answer(f"scan job.py --package toylib --jobs {jobs}")["releases"]
    assert [release["version"] for release in releases] == list("123457")
    assert [release["status"][0] for release in releases] == list("pffpfu")
    lines = sandbox.cli("scan", "job.py", "--package", "toylib", "--to", "5").stdout.splitlines()
    assert [line.split("  ")[1] for line in lines[1:]] == ["1", "2 to 3 (2)", "4", "5"]


def test_measure_records_a_new_bugs_range(index, script, sandbox):
    index.releases(OK, BOOM, BOOM, OK, OTHER)
    bug = script(
        """\
        # /// script
        # [tool.ddp-repro]
        # title = "A toy"
        # [[tool.ddp-repro.case]]
        # affects = { toylib = "" }
        # symptom = { message = "boom", through = ["work"] }
        # ///
        import toylib
        toylib.work()
        """,
        name="scripts/toy.py",
    )
    result = sandbox.cli("measure", bug)
    assert result.returncode == 0
    assert "untestable, and so unmeasured: 5" in result.stdout
    assert 'affects = { toylib = ">=2,<4" }' in bug.read_text()
    assert '"releases": "2 3"' in (sandbox.cwd / "results/toy.json").read_text()


@pytest.mark.parametrize("position", [0, 1], ids=["main-thread", "another-thread"])
def test_ctrl_c_ends_a_scan_and_its_steps(index, sandbox, position):
    started = index.folder / "started"
    index.releases(*[f"open('{started}', 'w'); __import__('time').sleep(600)"] * 3)
    scan = sandbox.start("ddp_repro", "scan", "job.py", "--package", "toylib", "--jobs", 2)
    sandbox.wait_until(started.exists)
    threads = sorted(psutil.Process(scan.pid).threads(), key=lambda thread: thread.id != scan.pid)
    os.kill(threads[position].id, signal.SIGINT)  # the kernel may choose any thread
    scan.communicate(timeout=60)
    assert (scan.returncode, sandbox.leftovers()) == (130, [])
