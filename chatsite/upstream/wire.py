"""Reaches under httpx to the connection, for three things that its interface does not offer.

They are: knowing whether a request was written, closing at once (a polite TLS close waits for
the peer), and taking the body straight from the socket's callback, with no task woken per read.
"""

import asyncio
import functools
import ssl
from collections.abc import Callable
from contextvars import ContextVar

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

_IDLE_SECONDS = 50
_LINGER_SECONDS = 0.25

current_wire: ContextVar["Wire"] = ContextVar("current_wire")


class Wire:
    """One request's hold on a connection. Set `current_wire` to it while the request is sent."""

    def __init__(self, on_sent: Callable[[], None] = lambda: None) -> None:
        self.on_sent = on_sent
        self.sent = False
        self.handler: _Handler | None = None
        self.response: aiohttp.ClientResponse | None = None
        self._on_bytes: Callable[[bytes], bool] | None = None
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def read(self, on_bytes: Callable[[bytes], bool]) -> None:
        """Pass the body to `on_bytes` as it arrives, until it ends or `on_bytes` returns True."""
        self._on_bytes = on_bytes
        self.deliver()
        await self._ended

    def deliver(self) -> None:
        if self._on_bytes is None or self.response is None or self._ended.done():
            return
        content = self.response.content
        try:
            data = content.read_nowait()
            # Emptying a full buffer lets the parser go on with what it had put aside.
            while len(data) > 4096 and (more := content.read_nowait()):
                data += more
            if (data and self._on_bytes(data)) or content.at_eof():
                self.stop_reading()
        except Exception as error:
            self.stop_reading(error)

    def stop_reading(self, error: Exception | None = None) -> None:
        if self._ended.done():
            return
        if error:
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)

    def connection_lost(self) -> None:
        if self._on_bytes is not None:
            self.deliver()
            self.stop_reading(aiohttp.ServerDisconnectedError())

    def rest(self, seconds: float) -> None:
        """Leave arriving bytes with the kernel for a while, so that one read takes many frames."""
        if self._holds_connection() and self.handler is not None and (transport := self.handler.transport):
            transport.pause_reading()
            self._ended.get_loop().call_later(seconds, self._wake, transport)

    def close(self) -> None:
        """Drop the connection now, unless the response is whole and it has gone back to the pool."""
        if self.handler is not None and self.handler.wire is self:
            if self._holds_connection():
                self.handler.abort()
            self.handler.wire = None
        if self.response:
            self.response.close()
        if self._ended.done() and not self._ended.cancelled():
            self._ended.exception()
        self.handler = self.response = self._on_bytes = None

    def release(self) -> None:
        """Give the last bytes of a finished response a moment to arrive, so the connection is reused."""
        if self._holds_connection():
            self._ended.get_loop().call_later(_LINGER_SECONDS, self.close)
        else:
            self.close()

    def _holds_connection(self) -> bool:
        content = self.response and self.response.content
        return not (content and content.is_eof())

    @staticmethod
    def _wake(transport: asyncio.Transport) -> None:
        if not transport.is_closing():
            transport.resume_reading()


class _Handler(ResponseHandler):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self.wire: Wire | None = None
        self.serve(current_wire.get(None))

    def serve(self, wire: Wire | None) -> None:
        self.wire = wire
        if wire:
            wire.handler = self

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if data and self.wire:
            self.wire.deliver()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        if self.wire:
            self.wire.connection_lost()

    def close(self) -> None:
        self.abort()


class _Request(aiohttp.ClientRequest):
    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        wire = current_wire.get()
        assert isinstance(conn.protocol, _Handler)
        conn.protocol.serve(wire)
        wire.sent = True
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
