"""Real runs of one job, in which a variable stands for what a release would change."""

import textwrap
from copy import deepcopy
from dataclasses import replace
from functools import cache

import pytest
from msgspec import structs

from ddp_repro.comparing.step import Step, behaviour_of, with_trace
from ddp_repro.differences.steady import steady_differences
from ddp_repro.inrank.ddp_inrank import AUDIT, IN_DETAIL, SEED

JOB = """
    import os, random, warnings
    import numpy as np
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset
    from torch.utils.tensorboard import SummaryWriter

    change = os.environ["CHANGE"]
    data = torch.randn(48, 4) + random.random() + np.random.rand() + np.random.default_rng().random()
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 1))
    change == "submodule" and model.append(nn.Identity().eval())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, fused=change == "rounding")
    loader = DataLoader(data * (2 if change == "values" else 1), 4, shuffle=True)
    for step, batch in enumerate(each for epoch in range(1 if change == "steps" else 2) for each in loader):
        if step == 5:
            model[2].train(change != "mode")
            optimizer.param_groups[0]["lr"] /= 2 if change == "rate" else 1
            change == "random" and torch.rand(1)
            change == "warning" and warnings.warn("mind the gap")
            assert change != "error", "it broke"
        if step == 11 and change == "order":
            loader.sampler.generator = torch.Generator().manual_seed(1)
        optimizer.zero_grad()
        loss = model(batch).pow(2).mean()
        loss = loss * 3 / 7 * 7 / 3 + 1e-9 * loss if change == "rounding" else loss
        loss.backward()
        if step >= 7:
            change == "clip" and nn.utils.clip_grad_value_(model.parameters(), 1e-4)
            change == "noise" and model[3].weight.grad.add_((10, -10, 5)[int(os.environ["RUN"])])
        optimizer.step()
        SummaryWriter.add_scalar(Writer(), "loss", loss.item() + (change == "metric" and step >= 3))
"""
WRITER = """\
class Writer:
    def _check_caffe2_blob(self, value): return False
    def _get_file_writer(self): return self
    def add_summary(self, *arguments): pass
"""


@pytest.fixture(scope="module")
def trace(ddp, tmp_path_factory):
    job = tmp_path_factory.mktemp("differences") / "job.py"
    job.write_text(WRITER + textwrap.dedent(JOB))

    @cache
    def run(change, number=0):
        env = {AUDIT: IN_DETAIL, SEED: 0, "CHANGE": change, "RUN": number, "OMP_NUM_THREADS": 1}
        outcome = ddp.run(job, env=env)
        return at_pace(with_trace(Step(change, behaviour_of(outcome)), outcome, {}).trace, 0.1)

    return run


def at_pace(trace, seconds):
    """As if each step had taken that long."""
    audit = deepcopy(trace.audits[0])
    for optimizer in audit.optimizers:
        optimizer.checks = [structs.replace(check, time=check.at * seconds) for check in optimizer.checks]
    return replace(trace, audits={0: audit})


@pytest.fixture
def compare(trace):
    return lambda before, after: steady_differences([trace(before), trace(before, 1)], [trace(after, 2)])


@pytest.mark.parametrize(
    ("change", "what", "step", "after"),
    [
        ("mode", "modes", 5, "2 in eval mode"),
        ("rate", "learning_rates", 5, "0.005"),
        ("order", "samples", 12, "epoch 1, batch 0: indices "),
        ("values", "samples", 0, "with other values"),
        ("random", "random_numbers", 5, "dropout"),
        ("clip", "weights", 7, "apart"),
        ("metric", "metrics", 4, ""),
        ("steps", "steps", 12, "12 steps on 1 rank"),
        ("warning", "warnings", 5, "UserWarning: mind the gap"),
        ("error", "status", 5, "failed: AssertionError: it broke"),
    ],
)
def test_the_cause_leads_and_the_rest_follows_from_it(compare, change, what, step, after):
    differences = compare("", change)
    first, *rest = differences.found
    assert (first.what, first.step) == (what, step)
    assert after in first.after
    assert all(map(differences.follows, rest)), rest


@pytest.mark.parametrize("change", ["", "rounding"])
def test_an_unseeded_job_repeats_and_rounding_is_no_difference(compare, change):
    differences = compare("", change)
    assert differences.found == []
    assert differences.noise == {}


def test_what_differs_from_itself_is_left_out_and_said(compare):
    differences = compare("noise", "noise")
    assert differences.found == []
    assert differences.noise["weights", ""] == 7


@pytest.mark.parametrize(
    ("names", "are_compared"),
    [
        ("val/score train/ssim sentiment_acc timestep_error duration_loss", True),
        ("train_runtime step_time_ms tokens/s tokens/sec/gpu samples_per_second GPUMemory", False),
    ],
)
def test_only_metrics_that_measure_the_machine_are_left_out(trace, names, are_compared):
    def logging(value):
        audit = structs.replace(trace("").audits[0], metrics={name: {0: value} for name in names.split()})
        return [replace(trace(""), audits={0: audit})] * 2

    found = steady_differences(logging(0.9), logging(0.1)).found
    assert {each.subject for each in found} == set(names.split() if are_compared else ())


def test_a_difference_before_the_noise_still_counts(compare):
    assert compare("noise", "rate").found[0].what == "learning_rates"


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [([0.1, 0.11], [0.2], [("100 ms", "200 ms")]), ([0.1, 0.11], [0.12], []), ([0.1, 0.14], [0.2], [])],
)
def test_a_step_time_counts_only_beyond_the_noise(trace, before, after, found):
    sides = ([at_pace(trace(""), seconds) for seconds in side] for side in (before, after))
    assert [(each.before, each.after) for each in steady_differences(*sides).found] == found


def test_a_module_that_only_one_side_has_did_not_change_its_mode(compare):
    assert compare("none", "submodule").found == []
