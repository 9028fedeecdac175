"""Real CUDA and nccl. One GPU is enough; with none, the tests that need it are skipped."""

import json
import os
import sys

import pytest
import torch
import torch.distributed as dist

from ddp_repro.catalogue.record import Symptom
from ddp_repro.catalogue.symptoms import shows
from ddp_repro.checks import assert_same_weights

NCCL = {"ranks": 2, "backend": "nccl", "share_gpu": True}
GLOO = {"ranks": 2, "share_gpu": True}


def total():
    value = torch.ones(1, device="cuda")
    dist.all_reduce(value)
    return value.item()


@pytest.mark.parametrize("warm", [True, False])
def test_two_ranks_share_one_gpu(ddp, warm):
    outcome = ddp.run(total, warm=warm, **NCCL)
    assert outcome.values == [2, 2]
    assert [(rank.backend, rank.warm) for rank in outcome.ranks] == [("nccl", warm)] * 2


def test_lightning_starts_its_ranks_on_the_shared_gpu(ddp, script, tmp_path):
    job = script("""
        import lightning.fabric, torch
        fabric = lightning.fabric.Fabric(accelerator="cuda", devices=2)
        fabric.launch()
        print(fabric.device, fabric.all_reduce(torch.ones(1), reduce_op="sum").item())
        torch.distributed.destroy_process_group()
    """)
    outcome = ddp.run(job, share_gpu=True, cwd=tmp_path)
    assert outcome.status == "passed", outcome
    assert [(rank.backend, "cuda:0 2.0" in rank.output) for rank in outcome.ranks] == [("nccl", True)] * 2


DEVICES_AND_HOST = """
    import json, os
    import lightning
    kinds = lightning.fabric.accelerators.CUDAAccelerator, lightning.pytorch.accelerators.CUDAAccelerator
    devices = [str(device) for kind in kinds for device in kind.get_parallel_devices(kind.parse_devices(2))]
    print(json.dumps([devices, os.environ["NCCL_HOSTID"]]))
"""


@pytest.mark.parametrize("warm", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_sharing_gives_each_rank_the_first_device_and_a_host_of_its_own(ddp, script, monkeypatch, warm):
    """Needs no GPU: Lightning only names the devices here."""
    monkeypatch.setattr("ddp_repro.environments.gpus.gpu_count", lambda: 1)
    ranks = ddp.run(script(DEVICES_AND_HOST), ranks=2, share_gpu=True, warm=warm).ranks
    devices, hosts = zip(*(json.loads(rank.output.splitlines()[-1]) for rank in ranks), strict=True)
    assert devices == (["cuda:0"] * 4,) * 2
    assert hosts[0] != hosts[1]


@pytest.mark.on_ranks(**NCCL)
def test_weights_are_compared_on_the_gpu():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).cuda())
    assert_same_weights(model)
    model.module.bias.data += dist.get_rank()
    with pytest.raises(AssertionError, match="weights differ"):
        assert_same_weights(model)


def rank_one_raises():
    total()
    if dist.get_rank() == 1:
        raise KeyError("label")
    total()


def test_the_rank_that_raised_is_blamed(ddp):
    cause = ddp.run(rank_one_raises, **NCCL).cause
    assert (cause.rank, cause.type) == (1, "KeyError")


def rank_zero_reduces_alone():
    if total() and dist.get_rank() == 0:
        total()


def test_a_deadlock_on_nccl_gets_its_deadline_and_stacks(ddp):
    outcome = ddp.run(rank_zero_reduces_alone, timeout=20, **NCCL)
    assert outcome.status == "timed_out", outcome
    assert [frame.function for frame in outcome.ranks[0].stack[-2:]] == ["rank_zero_reduces_alone", "total"]


def waits_for_a_second_rank():
    os.environ["WORLD_SIZE"] = "2"
    dist.init_process_group("nccl")


def test_a_rendezvous_for_nccl_gets_its_deadline_and_shows_its_symptom(ddp):
    """Needs no GPU: nccl starts only once the ranks have met."""
    outcome = ddp.run(waits_for_a_second_rank, ranks=1, backend=None, timeout=5)
    assert (outcome.status, outcome.missing) == ("timed_out", (1,)), outcome
    assert shows(outcome, Symptom(waits={0: ("init_process_group",)})), outcome


def deadlocks_after_a_backward_pass():
    torch.ones(1, requires_grad=True).sum().backward()  # starts CUDA's driver
    if dist.get_rank() == 0:
        dist.barrier()


def test_a_deadlock_on_the_cpu_is_named_beside_a_gpu(ddp):
    outcome = ddp.run(deadlocks_after_a_backward_pass, timeout=60, **GLOO)
    assert outcome.status == "hung", outcome


def sleeps_while_the_gpu_works():
    if dist.get_rank() == 0:
        torch.cuda._sleep(6 * 10**9)
        done = torch.cuda.Event(blocking=True)
        done.record()
        done.synchronize()
    dist.barrier()


def test_a_wait_for_the_gpu_is_not_called_hung(ddp):
    outcome = ddp.run(sleeps_while_the_gpu_works, **GLOO)
    assert outcome.status == "passed", outcome


@pytest.mark.parametrize("option", ["backend='nccl'", "share_gpu=True"])
def test_without_a_gpu_a_test_is_skipped(pytester, monkeypatch, option):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    pytester.makepyfile(f"import pytest\n@pytest.mark.on_ranks(2, {option})\ndef test(): assert False")
    run = pytester.run(sys.executable, "-m", "pytest", "-rs", "--ddp-share-gpu")
    run.assert_outcomes(skipped=1)
    run.stdout.fnmatch_lines(["*needs GPUs: 1 wanted, 0 found; --fake-gpus*"])
