from pathlib import Path

import pytest

from ddp_repro.comparing.workspace import MOST_BYTES, Workspace
from ddp_repro.errors import UsageError


@pytest.fixture
def copy_of(tmp_path, tmp_path_factory):
    def make(*links):
        workspace = Workspace(tmp_path, [tmp_path / link for link in links], tmp_path_factory.mktemp("steps"))
        workspace.renew()
        return workspace

    return make


def test_version_control_and_virtual_environments_are_left_out(script, copy_of):
    for name in ("train.py", ".git/HEAD", "env/pyvenv.cfg", "conf/a.yaml"):
        script("", name)
    assert sorted(path.name for path in copy_of().folder.iterdir()) == ["conf", "train.py"]


def test_writing_through_a_link_reaches_no_original(script, tmp_path, tmp_path_factory, copy_of):
    outside = tmp_path_factory.mktemp("outside") / "last.ckpt"
    outside.write_text("old")
    inside = script("old", "runs/1.ckpt")
    (tmp_path / "best.ckpt").symlink_to(inside)
    (tmp_path / "scratch").symlink_to(outside.parent)
    workspace = copy_of()
    for name in ("best.ckpt", "scratch/last.ckpt"):
        (workspace.folder / name).write_text("new")
    assert [inside.read_text(), outside.read_text()] == ["old", "old"]
    workspace.renew()
    assert (workspace.folder / "best.ckpt").read_text() == "old"


def test_a_large_folder_is_refused_until_it_is_linked(script, copy_of):
    with script("", "data/images.bin").open("w") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(UsageError, match=r"over 500 MB.*--link data"):
        copy_of()
    assert (copy_of("data").folder / "data").readlink() == Path(file.name).parent
