import pytest
import torch
import torch.distributed as dist

from ddp_repro.checks import assert_each_sample_once, assert_same_weights


@pytest.mark.on_ranks(2)
def test_weights():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 2).bfloat16(), torch.nn.BatchNorm1d(2))
    model[1].running_mean += dist.get_rank()
    assert_same_weights(model)
    with pytest.raises(AssertionError, match=r"rank 0 and rank 1: 1\.running_mean$"):
        assert_same_weights(model, buffers=True)
    model[1].bias.data += 1e-30 * dist.get_rank()
    with pytest.raises(AssertionError, match=r"rank 0 and rank 1: 1\.bias$"):
        assert_same_weights(model)


def test_weights_cannot_be_compared_without_a_group():
    with pytest.raises(AssertionError, match="no other rank"):
        assert_same_weights(torch.nn.Linear(1, 1))


def batches(size):
    return list(
        torch.utils.data.DataLoader(
            range(size), 2, sampler=torch.utils.data.DistributedSampler(range(size), shuffle=False)
        )
    )


@pytest.mark.on_ranks(2)
def test_samples():
    assert_each_sample_once(batches(8), 8)
    assert_each_sample_once(["ab"[dist.get_rank()]], ["a", "b"])
    with pytest.raises(AssertionError, match=r"^of 7 samples, 1 seen more than once \(0\)$"):
        assert_each_sample_once(batches(7), 7)
    with pytest.raises(AssertionError, match=r"1 never seen \(2\); 1 not expected \(0\)$"):
        assert_each_sample_once([dist.get_rank()], [1, 2])
