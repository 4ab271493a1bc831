import pytest

from tests.gateway.harness import run_gateway


@pytest.fixture(scope="package")
def shared_genmux():
    with run_gateway("genmux") as gateway:
        yield gateway


@pytest.fixture
def xark(gateway):
    return gateway


@pytest.fixture
def genmux(shared_genmux):
    shared_genmux.reset()
    return shared_genmux
