"""Whole jobs on fake GPUs, and what is said about them."""

import json
import os
import re

import pytest
import torch
import torch.distributed as dist

from ddp_repro.catalogue.index import find_bug
from ddp_repro.catalogue.results import results_path
from ddp_repro.environments.gpus import gpu_count
from ddp_repro.errors import UsageError
from ddp_repro.outcomes.model import Outcome
from ddp_repro.running.options import JobOptions
from ddp_repro.running.subject import named_on_command_line

TRAINER = """
    import sys
    import lightning.pytorch as pl
    import torch, torchmetrics
    from torch import nn

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(2, 8), nn.Dropout(), nn.Linear(8, 1))
            self.error = torchmetrics.MeanSquaredError()

        def training_step(self, batch, index):
            loss = self.error(self.layers(batch), batch[:, :1])
            print("loss", loss.item().hex(), loss.device)
            self.log("loss", loss, sync_dist=True)
            if "alone" in sys.argv and self.global_rank == 0:
                self.log("extra", 1.0, sync_dist=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), 0.1)

    if __name__ == "__main__":
        pl.seed_everything(0)
        quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
        trainer = pl.Trainer(accelerator=sys.argv[1], strategy=sys.argv[2], devices=2, max_epochs=2, **quiet)
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.rand(8, 2), 2, shuffle=True))
"""


def losses(outcome):
    assert outcome.status == "passed", outcome
    return [re.findall(r"loss (0x\S+) (\S+)", rank.output) for rank in outcome.ranks]


@pytest.mark.parametrize("launch", [{}, {"launcher": "slurm", "nodes": [2]}])
def test_lightning_gives_the_losses_of_the_cpu(ddp, script, launch):
    on_the_cpu = losses(ddp.run(script(TRAINER), args=["cpu", "ddp"], fake_gpus=2))
    outcome = ddp.run(script(TRAINER), args=["gpu", "ddp"], fake_gpus=2, **launch)
    expected = [[(loss, f"cuda:{rank}") for loss, _ in each] for rank, each in enumerate(on_the_cpu)]
    assert (losses(outcome), len(expected[1]), outcome.findings) == (expected, 4, ())
    assert (outcome.warm, outcome.as_json()["fake_gpus"]) == (True, 2)
    assert "with fake GPUs" in str(outcome).splitlines()[0]


def test_a_hang_is_named_with_its_line(ddp, script):
    outcome = ddp.run(script(TRAINER), args=["gpu", "ddp", "alone"], fake_gpus=2)
    assert outcome.status == "hung", outcome
    assert outcome.divergence.calls[0].metric == "extra", outcome


def reduces_alone():
    loader = torch.utils.data.DataLoader(
        range(9), num_workers=1, pin_memory=True, multiprocessing_context="fork"
    )
    next(batches := iter(loader))
    if dist.get_rank() == 0:
        dist.all_reduce(torch.ones(1, device="cuda"))
    else:
        dist.recv(next(batches).cuda(), 0)


def test_a_deadlock_on_nccl_needs_no_deadline(ddp):
    outcome = ddp.run(reduces_alone, backend="nccl", fake_gpus=2, timeout=30)
    assert outcome.status == "hung", outcome
    assert [rank.stack[-1].function for rank in outcome.ranks] == ["all_reduce", "recv"]


def bypasses_ddp():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).cuda())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        model.module(torch.ones(1, device="cuda") + dist.get_rank()).sum().backward()
        optimizer.step()


def test_a_silent_fault_is_found(ddp):
    outcome = ddp.run(bypasses_ddp, backend="nccl", fake_gpus=2, strict=False)
    assert [finding.check for finding in outcome.findings] == ["weights_differ"], outcome


def total_on_the_first_gpu():
    dist.init_process_group("nccl")
    dist.all_reduce(total := torch.ones(1, device="cuda:0"))
    return total.item()


def test_each_node_has_gpus_of_its_own(ddp):
    apart, together = (
        ddp.run(total_on_the_first_gpu, backend=None, nodes=nodes, fake_gpus=2) for nodes in ([1, 1], [2])
    )
    assert apart.values == [2, 2]
    assert "Duplicate GPU detected" in together.cause.message


def total_on_the_one_visible_gpu():
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["LOCAL_RANK"]
    return total_on_the_first_gpu()


def test_ranks_that_each_see_one_gpu_do_not_share_it(ddp):
    assert ddp.run(total_on_the_one_visible_gpu, backend=None, fake_gpus=2).values == [2, 2]


def mesh_after_joining():
    from torch.distributed.device_mesh import init_device_mesh

    dist.init_process_group("nccl", device_id=torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    init_device_mesh("cuda", (2,))
    return torch.cuda.current_device()


def test_a_mesh_sets_the_device_of_a_rank_that_has_only_joined(ddp):
    assert ddp.run(mesh_after_joining, backend=None, fake_gpus=2).values == [0, 1]


def count():
    return torch.cuda.device_count()


def test_a_warm_server_serves_only_its_own_number_of_gpus(ddp):
    counts = [ddp.run(count, ranks=1, fake_gpus=each).values for each in (2, None, 2)]
    assert counts == [[2], [torch.cuda.device_count()], [2]]


@pytest.mark.slow
def test_spawned_ranks_under_torchrun_and_the_command_line(sandbox, script):
    job = script("""
        import torch
        def work(index, tensor):
            tensor += 1
        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, [tensor := torch.ones(1, device="cuda:1")])
            print(tensor)
    """)
    result = sandbox.cli("run", job, "--fake-gpus=2", "--launcher=torchrun", "--nodes=1", "--json")
    assert (result.returncode, json.loads(result.stdout)["fake_gpus"]) == (0, 2), result.stderr
    assert "tensor([2.], device='cuda:1')" in result.stderr


def captures_a_graph():
    torch.cuda.CUDAGraph()


def calls_a_kernel_for_cuda():
    library = torch.library.Library("mine", "DEF")
    library.define("kernel(Tensor x) -> Tensor")
    library.impl("kernel", torch.clone, "CUDA")
    torch.ops.mine.kernel(torch.ones(1).cuda())


def launches_triton():
    import triton

    triton.jit(count)[(1,)]()


@pytest.mark.parametrize(
    ("job", "what"),
    [
        (captures_a_graph, "CUDA graphs"),
        (calls_a_kernel_for_cuda, "the operator kernel"),
        (launches_triton, "the GPU code of triton"),
    ],
)
def test_what_cannot_be_faked_is_no_fault_of_the_job(ddp, job, what):
    with pytest.raises(
        pytest.skip.Exception, match=rf"^fake GPUs cannot run {what}.*test_jobs.py:\d+.*nothing"
    ):
        ddp.run(job, ranks=1, fake_gpus=2)


def fails_in_its_own_words():
    raise ValueError("the batch is empty; attach CUDA_HOME and the output of nvidia-smi to your report")


def test_a_jobs_own_error_is_its_own_whatever_it_mentions(ddp):
    assert ddp.run(fails_in_its_own_words, ranks=1, fake_gpus=2).cause.type == "ValueError"


def test_a_torch_that_is_too_old_is_no_fault_of_the_job(sandbox, script):
    script("__version__ = '1.12.1'", "torch/__init__.py")
    result = sandbox.cli("run", script("import torch"), "--fake-gpus=1")
    assert result.returncode == 2
    assert result.stderr.startswith("ddp-repro: fake GPUs cannot run torch 1.12.1: it is too old")


def compiles():
    return repr(torch.compile(torch.nn.ReLU(), fullgraph=True)(torch.ones(1).cuda()))


def test_compiled_code_runs_as_it_is_written_and_the_report_says_so(ddp):
    outcome = ddp.run(compiles, ranks=1, fake_gpus=2)
    assert outcome.values == ["tensor([1.], device='cuda:0')"]
    assert "torch.compile was skipped" in str(outcome)


@pytest.mark.parametrize(
    ("line", "is_told"),
    [
        ("torch.ones(1).cuda()", True),
        ("torch.cuda.set_device(0)", True),
        ("lightning.Trainer(accelerator='gpu')", True),
        ("lightning.Fabric(accelerator='cuda')", True),
        ("torch.ones(1).view(2)", False),
    ],
)
def test_a_job_that_wants_a_gpu_is_told_of_the_option(ddp, script, line, is_told):
    if gpu_count():
        pytest.skip("this machine has a GPU")
    outcome = ddp.run(script(f"import lightning, torch\n{line}"))
    assert (outcome.status, "--fake-gpus" in str(outcome)) == ("failed", is_told), outcome


@pytest.mark.parametrize(
    "options",
    [
        {"fake_gpus": 0},
        {"fake_gpus": "2"},
        {"fake_gpus": 2, "share_gpu": True},
        {"fake_gpus": 1, "backend": "nccl"},
    ],
)
def test_a_wrong_call_is_refused(ddp, options):
    with pytest.raises(UsageError, match="fake GPUs"):
        ddp.run(count, **options)


def test_a_bug_gets_its_gpu_form_and_its_verdict_says_that_the_gpus_were_fake():
    asked = named_on_command_line("uneven_nodes", JobOptions(fake_gpus=4), None)
    assert ("--gpu" in asked.options.args, asked.options.fake_gpus) == (True, 4)
    assert "(fake GPUs)" in str(asked.verdict(Outcome(status="passed", seconds=1, fake_gpus=4)))
    by_default, on_real = (
        named_on_command_line("packed_sequence", JobOptions(backend=each), None) for each in ("gloo", "nccl")
    )
    assert (by_default.options.fake_gpus, on_real.options.fake_gpus) == (2, None)
    assert json.loads(results_path(find_bug("packed_sequence")).read_text())["measured_on"] == "fake GPUs"
