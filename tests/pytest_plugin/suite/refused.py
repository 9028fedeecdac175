"""Each test is refused, with the words in its docstring. No xfail mark may hide that."""

import functools
import os
import threading
from unittest import mock

import pytest
import shop
import torch

pytestmark = [pytest.mark.on_ranks(2), pytest.mark.xfail]

if "RANK" in os.environ and "BROKEN_IMPORT" in os.environ:
    raise ImportError("not on a rank")


async def test_async():
    """test_async, which is async"""


def hidden(function):
    return functools.wraps(function)(lambda: function())


@hidden
async def test_async_behind_a_decorator():
    """returned a coroutine"""


@pytest.mark.on_ranks(2, expect="failed", env={"BROKEN_IMPORT": 1})
def test_module_that_fails_to_load():
    """could not load the test: ImportError: not on a rank"""


@pytest.mark.on_ranks(2, expct="failed")
def test_unknown_option():
    """expct"""


def test_caplog(caplog):
    """fixture caplog works only in pytest's process"""


def test_recwarn(recwarn):
    """fixture recwarn works only in pytest's process"""


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.mark.on_ranks(2, expect="failed")
def test_lambda(no_gpu):
    """fixture no_gpu set torch.cuda.is_available to a function that does not pickle"""


@pytest.fixture
def mocked():
    with mock.patch.object(shop.Till, "fee"):
        yield


def test_mock(mocked):
    """fixture mocked set shop.Till.fee to a MagicMock"""


@pytest.fixture
def counting():
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False):
        yield


def test_mode(counting):
    """is active only in pytest's process"""


@pytest.fixture
def hooked():
    handle = torch.nn.modules.module.register_module_forward_hook(lambda *arguments: None)
    yield
    handle.remove()


def test_global_hook(hooked):
    """fixture hooked set torch.nn.modules.module._global_forward_hooks["""


def test_undo(fee_of_five, monkeypatch):
    """monkeypatch.undo() on a rank cannot undo"""
    monkeypatch.undo()


class TestSetUp:
    def setup_method(self):
        self.lock = threading.Lock()

    def test_attribute(self):
        """self.lock (lock) cannot be sent"""


class TestTearDown:
    def setup_method(self):
        self.open = 0

    def teardown_method(self):
        assert self.open == 0

    def test_checked_instance(self):
        """copies of self"""
        self.open += 1


@pytest.fixture
def errors():
    found = []
    yield found
    assert not found


def test_checked_value(errors):
    """copies of found, but the teardown that goes with errors"""
    errors.append("lost")


@pytest.fixture
def finalized(request):
    found = {}

    def finish():
        if found:
            pytest.fail("left over")

    request.addfinalizer(finish)  # noqa: PT021
    return [found]


def test_value_checked_by_a_finalizer(finalized):
    """copies of found"""
    finalized[0]["key"] = 1


def audit():
    assert shop.PROBLEMS.count("leak") == 0


@pytest.fixture
def audited():
    yield
    audit()


def test_checked_global(audited):
    """copies of shop.PROBLEMS"""
    shop.PROBLEMS.append("leak")


@pytest.fixture
def same_dtype():
    yield
    assert torch.get_default_dtype() == torch.float32


def test_checked_setting(same_dtype):
    """copies of torch.get_default_dtype"""
    torch.set_default_dtype(torch.float64)


@pytest.fixture
def quiet(caplog):
    yield
    assert not caplog.get_records("call")


def test_checked_log(quiet):
    """the teardown of fixture quiet checks caplog"""
