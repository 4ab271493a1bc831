import contextlib

import pytest
from django.db import connection

from chatsite.ledger import pending
from chatsite.money import parse_amount as usd
from chatsite.upstream.client import close_client
from tests.gateway.harness import run_gateway
from tests.ledger.books import Books
from tests.upstream.fake_provider import FakeProvider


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


@pytest.fixture
def provider_says(monkeypatch):
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")

    @contextlib.asynccontextmanager
    async def serve(*replies, profile="genmux"):
        async with FakeProvider(*replies) as provider:
            try:
                yield Books(profile, base_url=provider.url, unit_rate=usd("0.001")), provider
            finally:
                await close_client()
                connection.close()

    return serve
