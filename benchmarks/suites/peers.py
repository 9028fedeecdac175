import os
import subprocess
import sys

import fit
import pytest
import torch.distributed as dist
from torch.testing._internal import common_distributed as torch_testing


def fit_as(rank, steps=4):
    os.environ["LOCAL_RANK"] = str(rank)  # tells Lightning that the ranks exist already
    fit.fit(steps_expected=steps)


def with_tests(name, base, bodies):
    """Both of torch's classes find a test by its method's name, in a class that their ranks can import."""
    methods = {f"test_{index:02}": body for index, body in enumerate(bodies)}
    globals()[name] = type(name, (base,), {**methods, "__module__": __name__, "__test__": True})


class Isolated(torch_testing.MultiProcessTestCase):
    world_size = 2

    def setUp(self):
        super().setUp()
        self._spawn_processes()

    def join_and_fit(self):
        dist.init_process_group("gloo", f"file://{self.file_name}", rank=self.rank, world_size=2)
        fit_as(self.rank)
        dist.destroy_process_group()


class Pooled(torch_testing.MultiProcContinuousTest):
    world_size = 2

    @classmethod
    def backend_str(cls, *device):
        return "gloo"

    def passes(self):
        fit_as(self.rank)

    def fails(self):
        fit_as(self.rank, steps=5)


with_tests("TestIsolated", Isolated, [Isolated.join_and_fit] * 11)
with_tests("TestPool", Pooled, [Pooled.passes] * 41)
# A failure poisons a pool, so each gets a class, and with it new processes.
for restart in range(10):
    with_tests(f"TestThirdFails{restart}", Pooled, [Pooled.passes, Pooled.passes, Pooled.fails])


@pytest.mark.parametrize("round", range(6))
def test_plain_python(round):
    subprocess.run([sys.executable, fit.__file__], check=True)
