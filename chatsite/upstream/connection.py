"""The socket under one httpx request, for three things that httpx does not offer.

They are: knowing whether the request was written, closing at once (a polite TLS close waits for
the peer, which may go on generating), and leaving bytes with the kernel so that one read takes many.
"""

import asyncio
import ssl
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self
from weakref import WeakValueDictionary

import aiohttp
import httpx

_IDLE_SECONDS = 50
_LINGER_SECONDS = 0.25
_WAKE_UPS_PER_SECOND = 100

# Carries a request's connection through httpx to the connector.
_sending: ContextVar["ProviderConnection"] = ContextVar("sending")
_latest_users: WeakValueDictionary[asyncio.Transport, "ProviderConnection"] = WeakValueDictionary()


class ProviderConnection:
    """Leaving its `async with` block drops the socket at once, unless `may_reuse` was set."""

    def __init__(self, on_sent: Callable[[], None] | None = None) -> None:
        self.sent = self.may_reuse = False
        self._on_sent, self._loop = on_sent, asyncio.get_running_loop()
        self._lease: aiohttp.connector.Connection | None = None
        self._transport: asyncio.Transport | None = None
        self._response: httpx.Response | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        response, self._response, self._on_sent = self._response, None, None
        if self.may_reuse and self.is_leased():
            # The body's last bytes may follow the stream's terminator. aiohttp then pools the socket.
            self._loop.call_later(_LINGER_SECONDS, self._abort_if_leased)
        else:
            if not self.may_reuse:
                self._abort()
            if response:
                await response.aclose()
        if response:
            # httpx's stream points back at the response, which would keep the prompt in memory.
            response.stream = httpx.ByteStream(b"")
        if not self.may_reuse:
            # The loop closes an aborted socket on its next turn. A second cancel cannot skip that.
            await asyncio.sleep(0)

    async def send(self, client: httpx.AsyncClient, request: httpx.Request) -> httpx.Response:
        token = _sending.set(self)
        try:
            self._response = await client.send(request, stream=True)
        finally:
            _sending.reset(token)
        return self._response

    def attach(self, lease: aiohttp.connector.Connection) -> None:
        """The request is about to be written to this connection."""
        self.sent, self._lease, self._transport = True, lease, lease.transport
        if self._transport:
            _latest_users[self._transport] = self
        if self._on_sent:
            self._on_sent()

    def rest(self, seconds: float) -> None:
        if self._transport and self.is_leased() and not self._transport.is_closing():
            self._transport.pause_reading()
            _resume_later(self._loop, self._transport, seconds)

    def is_broken(self) -> bool:
        """After a malformed HTTP chunk, aiohttp closes the socket but leaves the read waiting."""
        return self.is_leased() and self._transport is not None and self._transport.is_closing()

    def interrupt(self) -> None:
        """Drops the socket, and makes the read that is waiting fail."""
        self._abort()
        if self._response:
            self._closing = asyncio.create_task(self._response.aclose())

    def _abort(self) -> None:
        transport, self._transport = self._transport, None
        # Once the body is whole the socket is in the pool, where another request may have taken it.
        if transport and _latest_users.get(transport) is self:
            transport.abort()

    def is_leased(self) -> bool:
        """False once the whole body has arrived."""
        return self._lease is not None and self._lease.protocol is not None

    def _abort_if_leased(self) -> None:
        if self._lease and self.is_leased():
            self._abort()
            self._lease.close()


class _ReportingConnector(aiohttp.TCPConnector):
    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        lease = await super().connect(*arguments, **options)
        _sending.get().attach(lease)
        return lease


def new_session(tls: ssl.SSLContext) -> aiohttp.ClientSession:
    connector = _ReportingConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=tls)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


_resting: dict[tuple[asyncio.AbstractEventLoop, int], list[asyncio.Transport]] = {}


def _resume_later(loop: asyncio.AbstractEventLoop, transport: asyncio.Transport, seconds: float) -> None:
    """Streams that are due at about the same time share one timer and one turn of the loop."""
    tick = round((loop.time() + seconds) * _WAKE_UPS_PER_SECOND)
    group = _resting.setdefault((loop, tick), [])
    if not group:
        loop.call_at(tick / _WAKE_UPS_PER_SECOND, _resume, loop, tick)
    group.append(transport)


def _resume(loop: asyncio.AbstractEventLoop, tick: int) -> None:
    for transport in _resting.pop((loop, tick)):
        if not transport.is_closing():
            transport.resume_reading()
