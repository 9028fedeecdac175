"""A scan's answer is that of the files at its start, and those files stay as they were."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from ddp_repro.comparing.question import Question
from ddp_repro.comparing.stepper import stepping
from ddp_repro.comparing.workspace import NO_NAMESPACE
from ddp_repro.running.subject import Subject
from tests.conftest import AS_A_USER, needs_namespaces

CONTAINED = [
    pytest.param("contained", marks=[needs_namespaces, pytest.mark.slow]),
    pytest.param("as a user", marks=needs_namespaces),
]
contained = pytest.mark.parametrize("mode", CONTAINED)
in_every_mode = pytest.mark.parametrize("mode", [*CONTAINED, "plain"])


@pytest.fixture
def scan(index, sandbox, tmp_path, script, mode):
    """Scans from project/scripts. `toylib.work()` fails in release 2."""
    index.releases("pass", "raise KeyError('boom')")
    sandbox.env["HOME"] = str(script("", "home/.profile").parent)
    sandbox.env[NO_NAMESPACE] = "1" if mode == "plain" else ""

    def run(body, *more, meanwhile=None, under=()):
        folder = script(body, "project/scripts/job.py", preamble="import os, sys, toylib\n").parent
        command = [sys.executable, "-m", "ddp_repro", "scan", "job.py", "--package", "toylib", "--json"]
        with subprocess.Popen(
            [*under, *(AS_A_USER if mode == "as a user" else ()), *command, *map(str, more)],
            cwd=folder,
            env=sandbox.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            summary = process.stderr.readline()
            if meanwhile:
                meanwhile(process)
            output, errors = process.communicate()
        assert ("writes to any path are discarded" in summary) == (mode != "plain"), summary + errors
        run.releases = json.loads(output)["releases"] if output else []
        return [release["symptom"] or "passed" for release in run.releases]

    return run


RIGHT = ["passed", "failed: KeyError: 'boom'"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*") if path.name != "job.py"}


@pytest.mark.slow
@in_every_mode
@pytest.mark.parametrize("marker", ["project/.git/HEAD", "unmarked"])
def test_edits_during_a_scan_change_nothing(scan, script, index, marker):
    script("", marker)
    near, far = script("old", "project/scripts/near.txt"), script("old", "project/far.txt")
    edited = index.folder / "edited"

    def edit(process):
        near.rename(near.with_name("new.txt"))
        far.write_text("new")
        far.with_name("new.txt").touch()
        near.with_name("job.py").unlink()
        edited.touch()

    body = f"""
import glob
while not os.path.exists("{edited}"): pass
assert [open(name).read() for name in glob.glob("*.txt") + glob.glob("../*.txt")] == ["old", "old"]
toylib.work()
"""
    assert scan(body, meanwhile=edit) == RIGHT


@in_every_mode
def test_what_lies_above_the_project_is_found_and_not_changed(scan, script, tmp_path):
    script("", "project/pyproject.toml")
    data = script("old", "data/1.txt")
    body = """
import glob
for name in glob.glob("../../dat*/*.txt"):
    assert open(name).read() == "old"
    open(name, "w").write("new")
    toylib.work()
"""
    assert (scan(body), data.read_text()) == (RIGHT, "old")


@in_every_mode
def test_a_package_that_writes_beside_itself_writes_to_a_copy(scan, script, tmp_path):
    script("", "library/setup.py")
    script(
        "import pathlib; (pathlib.Path(__file__).parents[1] / 'last.ckpt').write_text('')", "library/src/m.py"
    )
    checkpoint = script("mine", "library/last.ckpt")
    assert scan("import m; toylib.work()", "--env", f"PYTHONPATH={tmp_path}/library/src") == RIGHT
    assert checkpoint.read_text() == "mine"


@in_every_mode
def test_absolute_paths_in_options_lead_to_the_copy(scan, script, sandbox):
    files = [script("mine", f"project/scripts/{name}") for name in "abc"]
    sandbox.env["LOG"] = str(files[0])
    body = """
for name in (os.environ["LOG"], os.environ["OUT"], sys.argv[1].partition("=")[2]):
    open(name, "w").write("new")
toylib.work()
"""
    check = f"grep -q new {files[0]} && grep -q new b && grep -q new c && rm {files[1]}"
    assert scan(body, "--env", f"OUT={files[1]}", "--check", check, "--", f"out={files[2]}") == RIGHT
    assert [file.read_text() for file in files] == ["mine"] * 3


@contained
def test_no_absolute_path_reaches_a_file_or_another_step(scan, script, tmp_path, sandbox):
    for name in ("project/.git/HEAD", "project/scripts/runs/last.ckpt", "elsewhere/last.ckpt"):
        script("mine", name)
    before = contents(tmp_path)
    body = f"""
import pathlib, tempfile
assert os.getcwd() == os.environ["PWD"] == "{tmp_path}/project/scripts"
for name in ("project/.git/HEAD", "project/scripts/runs/last.ckpt", "elsewhere/last.ckpt"):
    assert open("{tmp_path}/" + name).read() == "mine"
    open("{tmp_path}/" + name, "w").write("new")
os.rename("runs", "old runs")
os.makedirs(os.path.expanduser("~/.cache/model"))
os.replace(tempfile.mkstemp()[1], "result")
toylib.work()
"""
    check = f"test -d ~/.cache/model && rm -r result {tmp_path}/elsewhere"
    assert scan(body, "--check", check, "--repeat", 2, "--jobs", 2) == RIGHT
    assert (contents(tmp_path), sandbox.leftovers()) == (before, [])


@pytest.mark.slow
@contained
def test_other_file_systems_are_contained_too(scan, script, tmp_path):
    """As a laptop has in its home folder. The last takes no overlay."""
    folders = [
        script("", f"{name}/x").parent for name in ("home/my, disk", "project/scripts/data", "home/odd")
    ]
    disk, data, odd = folders
    mounting = f"""
        for each in '{disk}' '{data}'; do mount -t tmpfs none "$each"; echo mine > "$each/x"; done
        mount --rbind /proc/sys/kernel/random '{odd}'
        "$@" && cat '{disk}/x' '{data}/x' > '{tmp_path}/after'
    """
    body = f"""
for name in ("{disk}/x", "data/x"):
    assert open(name).read() == "mine\\n"
    open(name, "w").write("new")
open(os.path.expanduser("~/.profile"), "w").write("new")
assert os.listdir("{odd}") == os.listdir("/proc/sys/kernel/random")
toylib.work()
"""
    assert scan(body, under=["unshare", "-rm", "sh", "-ec", mounting, "sh"]) == RIGHT
    assert [(tmp_path / name).read_text() for name in ("after", "home/.profile")] == ["mine\nmine\n", ""]


@in_every_mode
def test_a_linked_path_is_shared(scan, script):
    log = script("", "logs/log")
    assert scan("open('../../logs/log', 'a').write('x'); toylib.work()", "--link", log.parent) == RIGHT
    assert log.read_text() == "xx"


@contained
def test_an_error_that_mounts_can_cause_is_no_answer(scan, index):
    symptoms = scan(f"os.link('job.py', '{index.folder}/job.py')")
    assert all(each.startswith("untestable") and "--link" in each for each in symptoms)
    assert len(symptoms) == 2


@contained
def test_warm_ranks_are_contained_and_their_hang_is_named(scan, script, tmp_path):
    kept = script("mine", "elsewhere/kept")
    body = f"""
import subprocess
import torch.distributed as dist
rank = int(sys.argv[1]) if sys.argv[1:] else 0
if rank == 0:
    child = subprocess.Popen([sys.executable, __file__, "1"])
dist.init_process_group("gloo", init_method="file://{tmp_path}/store", rank=rank, world_size=2)
open("{kept}", "a").write("!")
dist.barrier()
assert open("{kept}").read() == "mine!!"
assert b"serve.py" in open("/proc/self/cmdline", "rb").read()
assert os.geteuid() == 0 or "CapEff:\\t0000000000000000" in open("/proc/self/status").read()
if toylib.__version__ == "2":
    dist.recv(__import__("torch").ones(1), 1 - rank)
if rank == 0:
    sys.exit(child.wait())
"""
    assert scan(body) == ["passed", "hung: ranks 0, 1 in recv"]
    assert kept.read_text() == "mine"


@in_every_mode
def test_a_killed_scan_leaves_nothing(scan, index, sandbox):
    started = index.folder / "started"

    def kill(process):
        sandbox.wait_until(started.exists)
        process.send_signal(signal.SIGKILL)

    body = f"os.mkdir('locked', 0); open('{started}', 'w'); __import__('time').sleep(600)"
    assert scan(body, meanwhile=kill) == []
    sandbox.wait_until(lambda: not sandbox.leftovers())


def test_a_machine_without_the_tools_gets_a_plain_copy(index, sandbox, tmp_path_factory):
    index.releases("pass")
    tools = tmp_path_factory.mktemp("bin")
    (tools / "cat").symlink_to(shutil.which("cat"))
    result = sandbox.cli("scan", "job.py", "--package", "toylib", PATH=str(tools))
    assert result.returncode == 0
    assert (
        "It can still change absolute paths in the job's code (no mount namespace: unshare" in result.stderr
    )


@needs_namespaces
@pytest.mark.parametrize(
    ("off", "links", "expected"), [("", [], True), ("1", [], False), ("", ["data"], False)]
)
def test_steps_count_as_contained_only_if_they_share_no_file(script, monkeypatch, off, links, expected):
    folder = script("", "data/x").parent.parent
    monkeypatch.chdir(folder)
    monkeypatch.setitem(os.environ, NO_NAMESPACE, off)
    with stepping(
        Subject(script("")), Question("toylib", links=[folder / each for each in links])
    ) as stepper:
        assert (stepper.is_contained, stepper.sibling().is_contained) == (expected, expected)
