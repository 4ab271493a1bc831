"""Reaches under httpx to aiohttp's connection, for what neither offers.

That is: knowing whether a request was written, closing at once (a polite TLS close waits for the
peer), and taking the body straight from the socket's callback, with no task woken for each read.
"""

import asyncio
import functools
import ssl
from collections.abc import Callable
from contextvars import ContextVar
from typing import cast

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

_IDLE_SECONDS = 50
_LINGER_SECONDS = 0.25
_WAKE_UPS_PER_SECOND = 100

current_wire: ContextVar["Wire"] = ContextVar("current_wire")


class Wire:
    """One request's hold on a connection. Set `current_wire` to it while the request is sent."""

    def __init__(self, on_sent: Callable[[], None] | None = None) -> None:
        self.on_sent = on_sent
        self.sent = False
        self.handler: _Handler | None = None
        self.response: aiohttp.ClientResponse | None = None
        self._on_bytes: Callable[[bytes], bool] | None = None
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[Exception | None] = self._loop.create_future()

    async def read(self, on_bytes: Callable[[bytes], bool]) -> None:
        """Pass the body to `on_bytes` as it arrives, until it ends or `on_bytes` returns True."""
        assert self.response is not None
        content = self.response.content
        early = b"".join(iter(content.read_nowait, b""))
        self._on_bytes = on_bytes
        if not content.is_eof():
            content.__class__ = _UnbufferedBody
        self.deliver(early)
        if error := await self._ended:
            raise error

    def deliver(self, data: bytes) -> None:
        if self._on_bytes is None or self._ended.done():
            return
        try:
            if (data and self._on_bytes(data)) or self._body_is_whole():
                self.stop_reading()
        except Exception as error:
            self.stop_reading(error)

    def stop_reading(self, error: Exception | None = None) -> None:
        if not self._ended.done():
            self._ended.set_result(error)

    def connection_lost(self) -> None:
        if self._on_bytes:
            self.stop_reading(None if self._body_is_whole() else aiohttp.ServerDisconnectedError())

    def rest(self, seconds: float) -> None:
        """Leave arriving bytes with the kernel for a while, so that one read takes many frames."""
        if self.handler is not None and (transport := self.handler.transport) and not self._body_is_whole():
            transport.pause_reading()
            _resume_later(self._loop, transport, seconds)

    def close(self, *, reuse: bool = False) -> None:
        """Drop the connection at once. With `reuse`, keep it if the body's last bytes come promptly."""
        if reuse and not self._body_is_whole():
            self._loop.call_later(_LINGER_SECONDS, lambda: self.close(reuse=self._body_is_whole()))
            return
        if self.handler is not None and self.handler.wire is self:
            self.handler.wire = None
            if not reuse:
                self.handler.abort()
        if self.response:
            self.response.close()
        # A pooled connection keeps its first wire alive, which must not keep the reply alive.
        self.handler = self.response = self._on_bytes = self.on_sent = None

    def _body_is_whole(self) -> bool:
        content = self.response.content if self.response else None
        return content is not None and content.is_eof()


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


class _UnbufferedBody(aiohttp.StreamReader):
    """Hands each HTTP chunk to the handler. aiohttp's own buffering costs as much as parsing the JSON."""

    __slots__ = ()

    def feed_data(self, data: bytes, size: int = 0) -> bool:
        cast("_Handler", self._protocol).parts.append(data)
        return False

    def begin_http_chunk_receiving(self) -> None:
        pass

    def end_http_chunk_receiving(self) -> None:
        pass


class _Handler(ResponseHandler):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self.parts: list[bytes] = []
        self.serve(current_wire.get(None))

    def serve(self, wire: Wire | None) -> None:
        self.wire = wire
        if wire:
            wire.handler = self

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        body = b"".join(self.parts)
        self.parts.clear()
        if self.wire:
            self.wire.deliver(body)

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        if self.wire and self.wire.handler is self:
            self.wire.connection_lost()

    def close(self) -> None:
        self.abort()


class _Request(aiohttp.ClientRequest):
    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        wire = current_wire.get()
        cast(_Handler, conn.protocol).serve(wire)
        wire.sent = True
        if wire.on_sent:
            wire.on_sent()
        wire.response = await super().send(conn)
        return wire.response


def new_session(tls: ssl.SSLContext) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=tls)
    handler_class: type[ResponseHandler] = _Handler
    connector._factory = functools.partial(handler_class, loop=asyncio.get_running_loop())
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), request_class=_Request
    )
