"""The suite's conftest.py."""

import pytest
import shop

shop.SET_BY_CONFTEST = True


def pytest_configure():
    shop.SET_BY_HOOK = True


def five():
    return 5


@pytest.fixture
def fee_of_five(monkeypatch):
    monkeypatch.setattr(shop.Till, "fee", staticmethod(five))


@pytest.fixture(params=["plain", pytest.param("ranks", marks=pytest.mark.on_ranks(2))])
def where(request):
    return request.param
