import pytest

from tests.gateway.harness import run_gateway


@pytest.fixture(scope="package")
def shared_xark():
    with run_gateway("xark") as gateway:
        yield gateway


@pytest.fixture(scope="package")
def shared_genmux():
    with run_gateway("genmux") as gateway:
        yield gateway


@pytest.fixture
def xark(shared_xark):
    shared_xark.reset()
    return shared_xark


@pytest.fixture
def genmux(shared_genmux):
    shared_genmux.reset()
    return shared_genmux
