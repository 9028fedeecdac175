"""Real ranks: configuration becomes literals, data becomes random, and the fault stays what it was."""

from contextlib import closing

import pytest
import torch

from ddp_repro.launching.servers import Servers
from ddp_repro.running.options import JobOptions
from ddp_repro.running.subject import own_program
from ddp_repro.shrinking.passes import literals
from ddp_repro.shrinking.plan import Plan
from ddp_repro.shrinking.sandbox import Sandbox
from ddp_repro.shrinking.start import first_search
from tests.conftest import needs_namespaces

pytestmark = needs_namespaces

MODEL = """\
    import lightning.pytorch as pl
    import torch

    class Model(pl.LightningModule):
        def __init__(self, width: int = 1):
            super().__init__()
            self.layer = torch.nn.Linear(width, 1)

        def training_step(self, batch):
            return self.layer(batch).sum()

        def train_dataloader(self):
            return [torch.ones(2, 5)]
    """
LIGHTNING = "lightning.pytorch"


@pytest.fixture(scope="module")
def servers():
    with closing(Servers()) as servers:
        yield servers


@pytest.fixture
def start(project, servers, monkeypatch, tmp_path_factory):
    def search(files, **options):
        monkeypatch.chdir(folder := project(files))
        subject = own_program("train.py", JobOptions(**options))
        sandbox = Sandbox(subject, (), "repro.py", tmp_path_factory.mktemp("scratch"), servers, risks=False)
        search, privacy = first_search(sandbox, None, 1, lambda line: None)
        return search, privacy, Plan(search, privacy, folder)

    return search


def with_plain_calls(search, privacy, plan):
    assert search.reduce("", literals.constructions(search.best, search.trace(), privacy))
    assert plan.join_modules()
    search.reduce("", literals.entry_points(search.best, search.trace(), privacy))
    return search.best.texts[search.best.entry]


@pytest.mark.slow
def test_hydra_becomes_plain_calls(start):
    body = """\
        import hydra, lightning, torch

        @hydra.main(version_base=None, config_path=".", config_name="config")
        def main(cfg):
            model = hydra.utils.instantiate(cfg.model)
            model.configure_optimizers = lambda: None
            callbacks = [hydra.utils.instantiate(each) for each in cfg.callbacks]
            hydra.utils.instantiate(cfg.trainer, callbacks=callbacks).fit(model)

        main()
        """
    config = f"""\
        model: {{_target_: model.Model, width: 1}}
        callbacks: [{{_target_: {LIGHTNING}.callbacks.Timer, verbose: false}}]
        trainer: {{_target_: {LIGHTNING}.Trainer, accelerator: cpu, max_epochs: "${{model.width}}"}}
        """
    text = with_plain_calls(
        *start({"train.py": body, "model.py": MODEL, "config.yaml": config}, args=["model.width=3"])
    )
    assert "Model(width=3)" in text
    assert "Trainer(accelerator='cpu', max_epochs=3, callbacks=callbacks)" in text
    assert "Timer(verbose=False)" in text
    assert "hydra" not in text


def test_lightning_cli_becomes_plain_calls(start):
    body = f"from {LIGHTNING}.cli import LightningCLI\nfrom model import Model\nLightningCLI(Model)"
    config = (
        "model: {width: 3}\ntrainer: {accelerator: cpu}\noptimizer: {class_path: SGD, init_args: {lr: 0.25}}"
    )
    files = {"train.py": body, "model.py": MODEL, "config.yaml": config}
    text = with_plain_calls(*start(files, args=["fit", "--config=config.yaml"]))
    assert "Model(width=3)" in text
    assert "SGD(model.parameters(), lr=0.25)" in text
    assert "trainer.fit(model" in text
    assert "LightningCLI(" not in text


@pytest.mark.slow
def test_a_finding_keeps_its_cause_with_random_data_and_fewer_ranks(start, project):
    body = """\
        import torch
        from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

        torch.distributed.init_process_group("gloo")
        data = TensorDataset(torch.load("private.pt"))
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for (batch,) in DataLoader(data, sampler=DistributedSampler(data)):
            model.module(batch).sum().backward()
            optimizer.step()
        torch.distributed.destroy_process_group()
        """
    torch.save(torch.rand(6, 3), project({"train.py": body}) / "private.pt")
    search, _, plan = start({}, ranks=3)
    plan.follow()
    text = search.best.texts[search.best.entry]
    assert (search.best.is_alone, search.best.options.nodes) == (True, [2])
    assert "torch.randn(" in text
    assert "private" not in text
    # Without DDP the weights differ too, for another reason.
    assert "DistributedDataParallel(" in text
    assert ".module(" in text
