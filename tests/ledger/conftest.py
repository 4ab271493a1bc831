import pytest

from chatsite.ledger import pending
from tests.gateway.harness import run_gateway
from tests.ledger.books import Books


@pytest.fixture(autouse=True)
def no_old_news():
    for inbox in vars(pending).values():
        if isinstance(inbox, pending.PendingItems):
            inbox.take()


@pytest.fixture
def books(db):
    return Books()


@pytest.fixture
def unpriced(db):
    return Books(price=None)


@pytest.fixture(scope="session")
def shared_genmux():
    with run_gateway("genmux", hide_prices=True) as gateway:
        yield gateway


@pytest.fixture
def genmux(shared_genmux):
    shared_genmux.reset()
    return shared_genmux
