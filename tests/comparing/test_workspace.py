"""What goes into the snapshot, seen through a plain copy."""

import shutil
from pathlib import Path

import pytest

from ddp_repro.comparing.project import find_project
from ddp_repro.comparing.snapshot import MOST_BYTES, Snapshot
from ddp_repro.comparing.workspace import PlainCopy
from ddp_repro.errors import UsageError


@pytest.fixture
def copy_of(tmp_path, tmp_path_factory):
    def make(*links, current="."):
        scratch, project = tmp_path_factory.mktemp("steps"), find_project(tmp_path / current, None, [])
        snapshot = Snapshot(project, [tmp_path / link for link in links], scratch)
        workspace = PlainCopy(snapshot, scratch, "this is a test")
        workspace.renew()
        return workspace

    return make


@pytest.fixture
def huge(script):
    def make(name):
        with script("", name).open("w") as file:
            file.truncate(MOST_BYTES + 1)
        return Path(file.name)

    return make


@pytest.mark.parametrize(
    ("files", "root"),
    [
        ([], "home/a/b/c"),
        (["home/a/b/setup.py"], "home/a/b"),
        (["home/a/b/c/pyproject.toml", "home/a/.project-root"], "home/a"),
        (["home/a/b/c/pyproject.toml", "home/a/b/.git/HEAD", "home/a/.git/HEAD"], "home/a/b"),
        (["home/.git/HEAD", "home/setup.py", "setup.py"], "home/a/b/c"),
    ],
    ids=["no marker", "a marker", "the outermost marker", "the nearest repository", "never home"],
)
def test_the_root_of_the_project(script, tmp_path, monkeypatch, files, root):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("home/a/b/c/job.py", *files):
        script("", name)
    assert find_project(tmp_path / "home/a/b/c", None, []).roots == (tmp_path / root,)


def test_code_elsewhere_brings_its_project_but_installed_code_does_not(script, tmp_path):
    for name in ("run/x", "lib/setup.py", "lib/src/x", "tool/train.py", "env/pyvenv.cfg", "env/lib/x"):
        script("", name)
    folders = [tmp_path / "lib/src", tmp_path / "env/lib", Path.home(), Path("/")]
    project = find_project(tmp_path / "run", tmp_path / "tool/train.py", folders)
    assert [root.name for root in project.roots] == ["run", "tool", "lib"]


def test_version_control_and_virtual_environments_are_left_out(script, copy_of):
    for name in ("train.py", ".git/HEAD", "env/pyvenv.cfg", "conf/a.yaml"):
        script("", name)
    assert sorted(path.name for path in copy_of().folder.iterdir()) == ["conf", "train.py"]


def test_later_edits_reach_no_copy(script, copy_of):
    edited, removed = script("old", "edited"), script("old", "removed")
    workspace = copy_of().another()
    edited.write_text("new")
    removed.rename(removed.with_name("added"))
    workspace.renew()
    assert {path.name: path.read_text() for path in workspace.folder.iterdir()} == {
        "edited": "old",
        "removed": "old",
    }


def test_a_file_that_vanishes_while_the_snapshot_is_taken_is_no_error(script, copy_of, monkeypatch):
    script("", "a.py")
    swap, folder, copy = script("", "b.swp"), script("", "c/d").parent, shutil.copy2

    def copy_while_an_editor_closes(*paths, **options):
        swap.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        return copy(*paths, **options)

    monkeypatch.setattr(shutil, "copy2", copy_while_an_editor_closes)
    assert [path.name for path in copy_of().folder.rglob("*") if path.is_file()] == ["a.py"]


def test_writing_through_a_link_reaches_no_original(script, tmp_path, tmp_path_factory, copy_of):
    outside = tmp_path_factory.mktemp("outside") / "last.ckpt"
    outside.write_text("old")
    inside = script("old", "runs/1.ckpt")
    (tmp_path / "best.ckpt").symlink_to(inside)
    (tmp_path / "scratch").symlink_to(outside.parent)
    (tmp_path / "next.ckpt").symlink_to(outside.with_name("next.ckpt"))
    (tmp_path / "runs/up").symlink_to("..")
    (tmp_path / "loop").symlink_to("loop")
    workspace = copy_of()
    for name in ("runs/up/best.ckpt", "scratch/last.ckpt", "next.ckpt"):
        (workspace.folder / name).write_text("new")
    assert [inside.read_text(), outside.read_text(), *outside.parent.iterdir()] == ["old", "old", outside]
    workspace.renew()
    assert (workspace.folder / "best.ckpt").read_text() == "old"


def test_a_large_folder_is_refused_until_it_is_linked(huge, copy_of):
    data = huge("data/images.bin").parent
    with pytest.raises(UsageError, match=r"over 500 MB.*--link data"):
        copy_of()
    assert (copy_of("data").folder / "data").readlink() == data


def test_a_large_repository_is_refused_only_once_the_job_uses_the_large_part(script, huge, copy_of):
    script("", ".git/HEAD")
    script("", "small/job.py")
    data = huge("data/images.bin")
    workspace = copy_of(current="small")
    assert not workspace.completed()
    assert not list((workspace.folder / "../data").glob("*"))
    with pytest.raises(UsageError, match=r"uses \.\./data.*over 500 MB.*--link \.\./data"):
        workspace.completed()
    assert (copy_of("data", current="small").folder / "../data/images.bin").samefile(data)


@pytest.mark.parametrize(("link", "complaint"), [("missing", "does not exist"), ("..", "holds the current")])
def test_a_bad_link_is_refused(copy_of, link, complaint):
    with pytest.raises(UsageError, match=complaint):
        copy_of(link)


def test_only_the_projects_absolute_paths_are_redirected(script, tmp_path, copy_of):
    root = script("", "my project/env/pyvenv.cfg").parent.parent
    workspace = copy_of(current=root.name)
    assert (
        workspace.redirected(f"dirs=[{root}/a/,{root}]") == f"dirs=[{workspace.folder}/a/,{workspace.folder}]"
    )
    for text in (f"{root}2", f"{root}/env/bin", f"s3:/{root}", "/etc/hosts", "a/b"):
        assert workspace.redirected(text) == text
