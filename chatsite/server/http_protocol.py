# mypy: allow-untyped-calls
"""Daphne's HTTP, with limits on a request's size and time."""

from typing import Any

from daphne.http_protocol import WebRequest
from twisted.web import http

from chatsite.server import limits

_TOO_LARGE = f"The request is too large: the limit is {limits.REQUEST_BODY_BYTES:,} bytes.\n".encode()
_READ_AHEAD_BYTES = 16 * 1024


class BoundedRequest(WebRequest):  # type: ignore[misc]
    _body_bytes = 0

    def __init__(self, channel: "BoundedChannel", *arguments: Any) -> None:
        super().__init__(channel, *arguments, parsePOSTFormSubmission=False)

    def handleContentChunk(self, data: bytes) -> None:
        """A chunked body declares no length."""
        self._body_bytes += len(data)
        if self._body_bytes > limits.REQUEST_BODY_BYTES:
            self.channel.refuse_body()
        else:
            super().handleContentChunk(data)

    def process(self) -> None:
        super().process()
        if self.transport is None:
            # Daphne leaves a connection that became a websocket tied to its channel, and so both in memory.
            self.channel.transport.unregisterProducer()
            self.channel.requests.clear()

    def handle_exception(self, exception: BaseException) -> None:
        if self.startedWriting:
            # Ending it properly would pass half an export off as a whole one.
            self.transport.abortConnection()
        else:
            super().handle_exception(exception)


class BoundedChannel(http.HTTPChannel):
    requestFactory: Any = BoundedRequest
    transport: Any
    _is_idle = True
    _has_refused = False
    # Bytes that arrived during the current response. None while there is no response.
    _read_ahead: int | None = None

    def dataReceived(self, data: bytes) -> None:
        if not self._has_refused:
            super().dataReceived(data)

    def rawDataReceived(self, data: bytes) -> None:
        """Twisted's own buffers without end what a client sends while it is not reading a response."""
        if self._read_ahead is not None:
            self._read_ahead += len(data)
            if self._read_ahead > _READ_AHEAD_BYTES:
                self.transport.pauseProducing()
        super().rawDataReceived(data)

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
            self._read_ahead = 0
            super().allContentReceived()

    def requestDone(self, request: Any) -> None:
        self._is_idle, self._read_ahead = True, None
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


class BoundedChannelFactory(http.HTTPFactory):
    protocol = BoundedChannel  # type: ignore[assignment]

    def __init__(self, server: Any) -> None:
        super().__init__(timeout=limits.REQUEST_SECONDS)
        self.server = server

    def log(self, request: Any) -> None:
        """Keeps no access log, which is the proxy's job."""
