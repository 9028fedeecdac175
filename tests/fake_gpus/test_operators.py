"""The device rules, against those that torch itself applies to tensors with no values."""

import runpy
import warnings
from collections import Counter
from unittest import mock

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

# FakeTensorMode has one rule for nearly all operators, and CUDA's kernels are less even.
CUDA_DIFFERS = {
    "_unsafe_masked_index", "_unsafe_masked_index_put_accumulate", "diagonal_scatter", "index_put",
    "native_dropout_backward", "nn.functional.linear_cross_entropy", "select_scatter", "slice_scatter",
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.on_ranks(1, fake_gpus=2, backend=None, audit=False)
def test_results_and_refusals_agree_with_fake_tensor_mode(jobs):
    from torch._subclasses import FakeTensorMode
    from torch.testing._internal.opinfo.core import BinaryUfuncInfo

    warnings.simplefilter("ignore")
    job, seen = runpy.run_path(str(jobs / "operator_places.py")), Counter()
    operators = {name: op for name, op in job["OPERATORS"].items() if op.name not in CUDA_DIFFERS}

    @settings(max_examples=600)
    @given(st.sampled_from(sorted(operators)), st.data())
    def agree(name, data):
        assume(job["samples_of"](name))
        flat, _, positions = sample = data.draw(st.sampled_from(job["samples_of"](name)))
        has_scalar = any(flat[at].dim() == 0 for at in positions)
        takes_scalars = isinstance(operators[name], BinaryUfuncInfo) and name not in (
            "heaviside",
            "nextafter",
        )
        choices = ["cuda:1"] if has_scalar and not takes_scalars else ["cuda:1", "cpu", "cuda:0"]
        places = [data.draw(st.sampled_from(choices)) for _ in positions]
        with torch._C.DisableTorchFunction(), mock.patch("torch.cuda.is_available", bool):
            expected = job["result_of"](name, sample, places, FakeTensorMode())
        assume(expected is not None)
        assert job["result_of"](name, sample, places) == expected, (name, places)
        seen["refused" if expected == "refused" else "placed"] += 1

    agree()
    assert min(seen["refused"], seen["placed"]) > 20, seen
