"""Daphne's websocket, with a cheap way out for text, bounded input, and pings that prove the peer reads."""

import asyncio
import os
import struct
from typing import Any

from autobahn.websocket.types import ConnectionDeny
from daphne.ws_protocol import WebSocketFactory, WebSocketProtocol

from chatsite.server import limits
from chatsite.server.inbox import Message

SERVICE_RESTART = 1012
_TEXT, _PING = 0x81, 0x89
# Tiny frames are slow to parse, so one read must not hold too many.
_READ_BYTES = 16 * 1024
# Pings go out together, since waking up for each one costs more than sending it.
_PING_SLOT_SECONDS = 0.1


def _frame(first_byte: int, payload: bytes) -> bytes:
    """A whole unmasked frame (RFC 6455, section 5.2)."""
    length = len(payload)
    if length < 126:
        return struct.pack("!BB", first_byte, length) + payload
    if length < 65536:
        return struct.pack("!BBH", first_byte, 126, length) + payload
    return struct.pack("!BBQ", first_byte, 127, length) + payload


class Socket(WebSocketProtocol):  # type: ignore[misc]
    # autobahn would copy each of these onto every socket, and pretty-print them all. See Factory.
    CONFIG_ATTRS = ()

    _ping_timer: asyncio.TimerHandle | None = None
    _awaited_pong: bytes | None = None
    _frames_since_ping = 0

    def send_text(self, payload: bytes) -> None:
        """Sends UTF-8 at once, or nothing if the socket is closing. It never raises or calls back."""
        if self.state == self.STATE_OPEN:
            self.transport.write(_frame(_TEXT, payload))

    def close(self, code: int) -> None:
        if self.state == self.STATE_OPEN:
            self.sendCloseFrame(code=code)

    async def send(self, message: Message) -> None:
        if self.state == self.STATE_OPEN and (text := message.get("text")):
            self.transport.write(_frame(_TEXT, text.encode()))
        elif self.state == self.STATE_CONNECTING and (reason := message.get("reason")):
            # Daphne's own refusal leaves the reason out. It goes in the status line, hence the escaping.
            refusal = ConnectionDeny(403, reason.encode("unicode_escape").decode())  # type: ignore[no-untyped-call]
            self.__dict__.pop("handshake_deferred").errback(refusal)
        elif self.state in (self.STATE_OPEN, self.STATE_CONNECTING):
            self.handle_reply(message)

    def onOpen(self) -> None:
        self.transport.bufferSize = _READ_BYTES
        # The application has its own copy of the handshake.
        self.request = self.http_request_data = self.http_headers = self.http_response_data = None
        self._schedule_ping()

    def dataReceived(self, data: bytes) -> None:
        inbox = getattr(self, "application_queue", None)
        was_behind = bool(inbox and inbox.messages)
        self._dataReceived(data)
        self.transport.note_unfinished_input(self._unfinished_input())
        if inbox and was_behind:
            inbox.on_empty = self._read_on
        if was_behind or self._frames_since_ping > limits.FRAMES_BETWEEN_PINGS:
            self.transport.pauseProducing()

    def onFrameBegin(self) -> None:
        self._frames_since_ping += 1
        super().onFrameBegin()

    def onMessage(self, payload: bytes, isBinary: bool) -> None:
        self.frame_data = None
        if self.state == self.STATE_OPEN:
            content = {"bytes": payload} if isBinary else {"text": payload.decode()}
            self.application_queue.put_nowait({"type": "websocket.receive", **content})

    def onPong(self, payload: bytes) -> None:
        if payload == self._awaited_pong:
            self._awaited_pong = None

    def onClose(self, wasClean: bool, code: int | None, reason: str | None) -> None:
        if self._ping_timer:
            self._ping_timer.cancel()
        self.data, self.message_data, self.frame_data = b"", None, None
        if inbox := getattr(self, "application_queue", None):
            code = self.localCloseCode if self.closedByMe else code
            inbox.put_nowait({"type": "websocket.disconnect", "code": code})

    def connectionLost(self, reason: Any) -> None:
        super().connectionLost(reason)
        # Its result is the socket, which would otherwise last until a garbage collection.
        self.is_closed = None

    def handle_exception(self, exception: BaseException) -> None:
        if self.state != self.STATE_CLOSED:
            super().handle_exception(exception)

    def _unfinished_input(self) -> int:
        is_inside = self.state != self.STATE_CONNECTING and getattr(self, "inside_message", False)
        return len(self.data) + (self.message_data_total_length if is_inside and not self.failedByMe else 0)

    def _read_on(self) -> None:
        if self.state != self.STATE_CLOSED and self._frames_since_ping <= limits.FRAMES_BETWEEN_PINGS:
            self.transport.resumeProducing()

    def _schedule_ping(self) -> None:
        loop = asyncio.get_running_loop()
        self._ping_timer = loop.call_later(limits.PING_SECONDS - loop.time() % _PING_SLOT_SECONDS, self._ping)

    def _ping(self) -> None:
        """Only the echo of a random payload counts, so a peer that sends without reading is dropped too."""
        if self._awaited_pong or self._frames_since_ping > limits.FRAMES_BETWEEN_PINGS:
            self.transport.abortConnection()
        elif self.state == self.STATE_OPEN:
            self._awaited_pong, self._frames_since_ping = os.urandom(8), 0
            self.transport.write(_frame(_PING, self._awaited_pong))
            self._schedule_ping()


class Factory(WebSocketFactory):  # type: ignore[misc]
    protocol = Socket

    def __init__(self, server: Any) -> None:
        super().__init__(server, server=server.server_name)
        self.setProtocolOptions(
            allowNullOrigin=True,
            maxMessagePayloadSize=limits.SOCKET_MESSAGE_BYTES,
            openHandshakeTimeout=limits.REQUEST_SECONDS,
            closeHandshakeTimeout=limits.CLOSING_SECONDS,
            failByDrop=False,
        )
        for option in WebSocketProtocol.CONFIG_ATTRS:
            value = getattr(self, option)
            setattr(Socket, option, staticmethod(value) if callable(value) else value)
