"""Packages started with -m, tested as their authors would."""

import shutil

import pytest

CLI_APP = ("-m cli_app", ["fit", "--trainer.devices=2"], "--model.broken_rank=1")
HYDRA_APP = ("-m hydra_app.train", [], "model.broken_rank=1")
each_app = pytest.mark.parametrize(("target", "args", "breaking"), [CLI_APP, HYDRA_APP], ids=["cli", "hydra"])


@pytest.fixture
def project(jobs, tmp_path):
    return shutil.copytree(jobs.parent / "projects", tmp_path / "project")


@each_app
def test_training_passes_and_writes_its_checkpoint(ddp, project, target, args, breaking):
    outcome = ddp.run(target, args=args, cwd=project)
    assert outcome.status == "passed", outcome
    assert outcome.warm
    assert [rank.world_size for rank in outcome.ranks] == [2, 2]
    assert len(list(project.rglob("*.ckpt"))) == 1


@each_app
def test_a_ranks_exception_comes_with_its_frames(ddp, project, target, args, breaking):
    cause = ddp.run(target, args=[*args, breaking], cwd=project).cause
    assert (cause.rank, cause.type, cause.message) == (1, "ValueError", "a bad batch")
    assert cause.stack[-1].function == "training_step"
