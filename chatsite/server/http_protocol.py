# mypy: allow-untyped-calls
"""Daphne's HTTP, with limits on a request's size and time, and backpressure on its response."""

from typing import Any

from daphne.http_protocol import WebRequest
from twisted.web import http

from chatsite.server import limits
from chatsite.server.inbox import Message

_TOO_LARGE = f"The request is too large: the limit is {limits.REQUEST_BODY_BYTES:,} bytes.\n".encode()


class Request(WebRequest):  # type: ignore[misc]
    _body_bytes = 0

    def __init__(self, channel: "Channel", *arguments: Any) -> None:
        super().__init__(channel, *arguments, parsePOSTFormSubmission=False)

    async def send(self, message: Message) -> None:
        self.server.check_headers_type(message)
        self.handle_reply(message)
        if message.get("more_body") and self.transport:
            await self.transport.drain()

    def handleContentChunk(self, data: bytes) -> None:
        """A chunked body declares no length."""
        self._body_bytes += len(data)
        if self._body_bytes > limits.REQUEST_BODY_BYTES:
            self.channel.refuse_body()
        else:
            super().handleContentChunk(data)

    def process(self) -> None:
        channel = self.channel
        super().process()
        if self.transport is None:
            channel.hand_over()

    def handle_exception(self, exception: BaseException) -> None:
        if self._response_started and not self.finished:
            # Ending it properly would pass half an export off as a whole one.
            self.transport.abortConnection()
        else:
            super().handle_exception(exception)


class Channel(http.HTTPChannel):
    requestFactory: Any = Request
    transport: Any
    _is_idle = True
    _has_refused = False

    def dataReceived(self, data: bytes) -> None:
        if not self._has_refused:
            super().dataReceived(data)

    def rawDataReceived(self, data: bytes) -> None:
        """Twisted's own buffers without end what a client sends while it is not reading a response."""
        super().rawDataReceived(data)
        if self._handlingRequest and sum(map(len, self._dataBuffer)) > self._optimisticEagerReadSize:
            self.transport.pauseProducing()

    def resetTimeout(self) -> None:
        """Twisted's own restarts at every byte, so a trickle could hold a connection for ever."""
        if self._is_idle:
            self._is_idle = False
            super().resetTimeout()

    def allHeadersReceived(self) -> None:
        if (self.length or 0) > limits.REQUEST_BODY_BYTES:
            self.refuse_body()
        else:
            super().allHeadersReceived()

    def allContentReceived(self) -> None:
        if not self._has_refused:
            super().allContentReceived()

    def requestDone(self, request: Any) -> None:
        self._is_idle = True
        super().requestDone(request)

    def refuse_body(self) -> None:
        """The rest is read and thrown away for a moment: closing on a sender would lose it the answer."""
        if not self._has_refused:
            self._has_refused = True
            self.transport.write(
                b"HTTP/1.1 413 Content Too Large\r\nContent-Type: text/plain\r\nConnection: close\r\n"
                b"Content-Length: %d\r\n\r\n%b" % (len(_TOO_LARGE), _TOO_LARGE)
            )
            self.setTimeout(limits.CLOSING_SECONDS)

    def hand_over(self) -> None:
        """Daphne leaves an upgraded connection tied to this channel, which keeps it in memory."""
        self.transport.unregisterProducer()
        self.requests.clear()


class Factory(http.HTTPFactory):
    protocol = Channel  # type: ignore[assignment]

    def __init__(self, server: Any) -> None:
        super().__init__(timeout=limits.REQUEST_SECONDS)
        self.server = server

    def startFactory(self) -> None:
        """Keeps no access log, which is the proxy's job."""

    def stopFactory(self) -> None:
        pass

    def log(self, request: Any) -> None:
        pass
