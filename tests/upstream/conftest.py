import pytest
import trustme

from chatsite.upstream import call, retries
from chatsite.upstream.client import close_client
from tests.upstream.fake_provider import server_tls


@pytest.fixture(autouse=True)
async def fresh_client(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(call, "_refused_fields", {})
    yield
    await close_client()


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    authority = trustme.CA()
    path = tmp_path_factory.mktemp("tls") / "authority.pem"
    authority.cert_pem.write_to_path(path)
    return authority, path


@pytest.fixture
def tls(authority, monkeypatch):
    """A server context that the client trusts."""
    monkeypatch.setenv("SSL_CERT_FILE", str(authority[1]))
    return server_tls(authority[0], "provider.test")


@pytest.fixture(params=["http", "tls"])
def maybe_tls(request):
    return request.getfixturevalue("tls") if request.param == "tls" else None
