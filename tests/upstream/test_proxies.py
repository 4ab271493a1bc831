"""The proxy here is on loopback and relays only to the test's own provider, whatever host is asked for."""

import asyncio
import base64
import contextlib
import os

import httpx
import pytest

from chatsite.upstream.client import _proxy_for
from chatsite.upstream.events import Cause
from tests.upstream.calling import KEY, call_at, play, prepare
from tests.upstream.fake_provider import HANG, FakeProvider, Reply, answer, delta, stream


@pytest.fixture(autouse=True)
def no_inherited_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextlib.asynccontextmanager
async def tunnel_to(provider):
    heads = []

    async def copy(source, sink):
        with contextlib.suppress(ConnectionError), contextlib.closing(sink):
            while data := await source.read(65536):
                sink.write(data)

    async def serve(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", provider.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield server.sockets[0].getsockname()[1], heads


async def test_https_is_tunnelled_and_stop_closes_the_tunnel(tls, monkeypatch):
    replies = answer("a"), stream(delta("b"), HANG)
    async with FakeProvider(*replies, tls=tls) as provider, tunnel_to(provider) as (port, heads):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:word@127.0.0.1:{port}")
        assert (await call_at("https://provider.test/v1", pause=lambda: 0.01)).answer == "a"
        task = asyncio.create_task(prepare("https://provider.test/v1")[0]())
        await provider.until(lambda: len(provider.requests) == 2)
        task.cancel()
        await provider.until(lambda: provider.open_sockets == 0)
    assert heads[0].startswith("CONNECT provider.test:443")
    assert base64.b64encode(b"me:word").decode() in heads[0]
    assert KEY not in heads[0]
    assert "proxy-authorization" not in provider.requests[0].headers


async def test_plain_http_goes_through_the_proxy(monkeypatch):
    async with FakeProvider(answer("a")) as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
        assert (await call_at("http://provider.test/v1")).answer == "a"
    assert proxy.requests[0].target == "http://provider.test/v1/chat/completions"


async def test_refused_tunnel_costs_nothing_and_hides_the_password(monkeypatch):
    async with FakeProvider(Reply(status=407)) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"http://me:secret@127.0.0.1:{proxy.port}")
        result = await call_at("https://provider.test/v1")
    assert (result.cause, result.outcome.may_be_billed) == (Cause.UNREACHABLE, False)
    assert "407" in result.outcome.failure.detail
    assert "secret" not in result.outcome.failure.detail


async def test_loopback_is_never_proxied(monkeypatch):
    async with FakeProvider(answer("proxied")) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"http://127.0.0.1:{proxy.port}")
        assert (await play(answer("direct"))).answer == "direct"


def test_no_proxy_is_honoured_and_socks_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1")
    monkeypatch.setenv("NO_PROXY", ".inside.test")
    assert _proxy_for(httpx.URL("https://llm.inside.test:8443")) is None
    with pytest.raises(httpx.ProxyError, match="must be an http"):
        _proxy_for(httpx.URL("https://provider.test"))
