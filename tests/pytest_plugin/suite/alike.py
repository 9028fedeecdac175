"""Each test runs unmarked and marked. Its name starts with the result that both must have."""

import json
import logging
import os
import random
import sys
import tempfile
import threading
import unittest
import warnings
from unittest import mock

import numpy as np
import pytest
import shop
import torch

pytestmark = pytest.mark.usefixtures("where")
strict = pytest.mark.filterwarnings("error")


@strict
def test_failed_on_a_warning():
    warnings.warn("old", DeprecationWarning, stacklevel=1)


def test_failed_on_a_warning_that_the_ini_file_forbids():
    warnings.warn("forbidden by ini", stacklevel=1)


@pytest.mark.filterwarnings("error::shop.OddWarning")
def test_failed_on_a_subclass_of_a_category():
    warnings.warn("odd", type("Odder", (shop.OddWarning,), {}), stacklevel=1)


@pytest.mark.filterwarnings("error", "ignore:fine")
def test_passed_with_warnings_that_are_ignored_or_caught():
    warnings.warn("fine", stacklevel=1)
    with pytest.warns(shop.OddWarning):
        warnings.warn("odd", shop.OddWarning, stacklevel=1)


def crash_a_thread():
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    thread.join()


@strict
def test_failed_on_an_exception_in_a_thread():
    crash_a_thread()


def test_passed_with_an_exception_in_a_thread_that_only_warns():
    crash_a_thread()


@strict
def test_failed_on_an_unraisable_exception():
    type("Bad", (), {"__del__": lambda self: 1 / 0})()


@strict
def test_failed_on_a_returned_value():
    return False


@pytest.fixture
def settings():
    torch.set_default_dtype(torch.float64)
    torch.use_deterministic_algorithms(True)
    torch.set_float32_matmul_precision("high")
    with torch.no_grad(), torch.autograd.set_detect_anomaly(True), np.errstate(divide="raise"):
        yield
    torch.set_default_dtype(torch.float32)
    torch.use_deterministic_algorithms(False)
    torch.set_float32_matmul_precision("highest")


def test_passed_with_settings(settings):
    assert torch.ones(1).dtype == torch.float64
    assert torch.are_deterministic_algorithms_enabled()
    assert torch.get_float32_matmul_precision() == "high"
    assert (torch.is_grad_enabled(), torch.is_anomaly_enabled()) == (False, True)
    assert np.geterr()["divide"] == "raise"


@pytest.fixture
def modes():
    with torch.autocast("cpu"), torch.inference_mode(), torch.device("meta"):
        yield


def test_passed_with_modes(modes):
    assert torch.ones(1).is_meta
    product = torch.ones(1, 1, device="cpu") @ torch.ones(1, 1, device="cpu")
    assert (product.dtype, product.is_inference()) == (torch.bfloat16, True)


def seed_all():
    from numpy.random import seed

    torch.manual_seed(7)
    random.seed(7)
    seed(7)


@pytest.fixture
def draws():
    seed_all()
    expected = torch.rand(1), random.random(), np.random.rand()
    seed_all()
    return expected


def test_passed_with_seeds(draws):
    assert (torch.rand(1), random.random(), np.random.rand()) == draws


@pytest.fixture
def environment(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("SLURM_NTASKS", "9")
    monkeypatch.setenv("WORLD_SIZE", "9")
    monkeypatch.setenv("COLOUR", "red")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    caplog.set_level(logging.DEBUG, "shop")


def test_passed_with_variables_a_folder_and_a_log_level(environment, tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPE", "round")
    names = "SLURM_NTASKS", "WORLD_SIZE", "COLOUR", "SHAPE"
    assert [os.environ[name] for name in names] == ["9", "9", "red", "round"]
    assert os.getcwd() == str(tmp_path)
    assert logging.getLogger("shop").isEnabledFor(logging.DEBUG)


@pytest.fixture
def state():
    shop.STRICT = shop.options.debug = True
    shop.options.tags.add("new")
    shop.LIMITS["batch"]["size"] = shop.Till.rate = 2
    shop.HOOKS.append(len)
    shop.SCALE.fill_(3)
    shop.MODE.set("firm")
    shop.set_level(4)
    yield
    shop.HOOKS.clear()
    shop.set_level(0)


def test_passed_with_state_of_the_project(state, fee_of_five):
    assert (shop.STRICT, shop.options) == (True, shop.Options(True, {"new"}))
    assert (shop.LIMITS, shop.Till.rate, shop.HOOKS) == ({"batch": {"size": 2}}, 2, [len])
    assert (shop.SCALE.item(), shop.level(), shop.Till().fee(), shop.MODE.get()) == (3, 4, 5, "firm")
    assert (shop.SET_BY_CONFTEST, shop.SET_BY_HOOK) == (True, True)


def backwards(self, value):
    return "backwards"


@pytest.fixture
def patched_libraries(monkeypatch):
    monkeypatch.setattr("json.dump", None)
    monkeypatch.setattr(type(torch.nn.Identity()), "forward", backwards)
    monkeypatch.setattr(sys, "argv", ["train"])
    monkeypatch.setitem(sys.modules, "wave", None)
    monkeypatch.delattr(shop, "STRICT")
    with mock.patch("tempfile.template", "odd"), mock.patch.dict(shop.LIMITS, extra=1):
        yield


def test_passed_with_patched_libraries(patched_libraries):
    assert (json.dump, sys.argv, tempfile.template, shop.LIMITS["extra"]) == (None, ["train"], "odd", 1)
    assert torch.nn.Identity()(1) == "backwards"
    assert not hasattr(shop, "STRICT")
    with pytest.raises(ImportError):
        import wave  # noqa: F401


@pytest.fixture
def imports_and_changes():
    import late

    late.turn_on()


def test_passed_with_a_module_that_the_fixture_imported(imports_and_changes):
    import late

    assert late.FLAG


@pytest.fixture
def compiler_option():
    import torch._dynamo

    with torch._dynamo.config.patch(suppress_errors=True):
        yield


def test_passed_with_a_compiler_option(compiler_option):
    import torch._dynamo

    assert torch._dynamo.config.suppress_errors


@pytest.fixture
def set_through_methods():
    shop.MODEL.eval().weight.data.fill_(2)
    torch.set_printoptions(precision=1)
    torch.set_default_device("meta")
    yield
    torch.set_default_device(None)
    torch.set_printoptions(profile="default")


def test_passed_with_what_a_librarys_functions_set(set_through_methods):
    assert (shop.MODEL.training, shop.MODEL.weight.item()) == (False, 2)
    assert str(torch.tensor(0.123, device="cpu")) == "tensor(0.1)"
    assert torch.ones(1).is_meta


def test_passed_after_patching_what_a_rank_needs(monkeypatch):
    monkeypatch.setattr("pickle.dump", None)
    assert sys.modules["pickle"].dump is None


PREPARED = []


def setup_module():
    PREPARED.append("module")


class TestSetUp:
    @classmethod
    def setup_class(cls):
        cls.width = 3

    def setup_method(self):
        self.seen = []

    def teardown_method(self):
        self.seen.clear()

    def test_passed_with_xunit_set_up(self):
        self.seen.append(1)
        assert (PREPARED, self.width, self.seen) == (["module"], 3, [1])


@pytest.fixture
def trained():
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with tempfile.TemporaryDirectory() as folder:
        yield model, optimizer
        assert os.path.isdir(folder)


def test_passed_with_a_value_that_no_teardown_checks(trained):
    model, optimizer = trained
    model(torch.ones(1)).backward()
    optimizer.step()
    assert optimizer.param_groups[0]["params"][0] is model.weight


@pytest.fixture
def untouched():
    values = [torch.ones(2)]
    yield values
    assert len(values) == 1
    assert not shop.PROBLEMS


def test_passed_with_a_checked_value_that_stays_the_same(untouched):
    assert untouched[0].sum() == 2


@pytest.fixture
def no_warnings():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert not caught


def test_error_from_a_teardown_that_counts_warnings(no_warnings):
    warnings.warn("counted", stacklevel=1)


@pytest.mark.xfail(raises=LookupError)
def test_xfailed_with_the_expected_exception():
    raise shop.OddError("key", "hint")


@pytest.mark.xfail(raises=LookupError)
def test_failed_with_another_exception():
    raise ValueError


@pytest.mark.xfail(raises=pytest.fail.Exception)
def test_failed_with_an_exception_that_is_not_pytests():
    raise ValueError


@pytest.mark.xfail(raises=pytest.fail.Exception)
def test_xfailed_with_pytests_own_failure():
    pytest.fail("no")


@pytest.mark.xfail(raises=pytest.RaisesExc(ValueError, match="this"))
def test_failed_with_another_message():
    raise ValueError("that")


@pytest.mark.xfail(strict=True)
def test_failed_by_passing_a_strict_xfail():
    assert shop.level() == 0


def test_skipped_the_way_of_unittest():
    raise unittest.SkipTest("not here")
