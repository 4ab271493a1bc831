"""Daphne's websocket, which stops reading from a peer that sends more than the application takes."""

import asyncio
from typing import Any

from autobahn.websocket.types import ConnectionDeny
from daphne.ws_protocol import WebSocketProtocol

from chatsite.server import limits

# Tiny frames are slow to parse, so one read must not hold too many.
_READ_BYTES = 16 * 1024
_CATCH_UP_SECONDS = 0.01


class BoundedWebSocket(WebSocketProtocol):  # type: ignore[misc]
    _frames_since_pong = 0

    def handle_reply(self, message: dict[str, Any]) -> None:
        if self.state == self.STATE_CONNECTING and (reason := message.get("reason")):
            # Daphne's own refusal leaves the reason out. It goes in the status line, hence the escaping.
            refusal = ConnectionDeny(403, reason.encode("unicode_escape").decode())  # type: ignore[no-untyped-call]
            self.handshake_deferred.errback(refusal)
        elif self.state == self.STATE_OPEN and (text := message.get("text")):
            # `sendMessage` would hold a long reply to the size limit that is meant for incoming messages,
            # and formats a debug line for every frame.
            self.transport.write(self.factory.prepareMessage(text.encode()).payloadHybi)
        elif self.state in (self.STATE_OPEN, self.STATE_CONNECTING):
            super().handle_reply(message)

    def onOpen(self) -> None:
        self.transport.bufferSize = _READ_BYTES

    def dataReceived(self, data: bytes) -> None:
        was_behind = self.state == self.STATE_OPEN and not self.application_queue.empty()
        super().dataReceived(data)
        self.transport.enforce_limits()
        if self._frames_since_pong > limits.FRAMES_BETWEEN_PINGS:
            # Its next pong goes unread, which drops it.
            self.transport.pauseProducing()
        elif was_behind:
            self._pause_while_behind()

    def onFrameBegin(self) -> None:
        self._frames_since_pong += 1
        super().onFrameBegin()

    def onAutoPong(self, *_: object) -> None:
        self._frames_since_pong = 0

    def onMessageFrameData(self, payload: bytes) -> None:
        self.transport.unfinished_input += len(payload)
        super().onMessageFrameData(payload)

    def onMessageEnd(self) -> None:
        self.transport.unfinished_input = 0
        super().onMessageEnd()

    def connectionLost(self, reason: Any) -> None:
        super().connectionLost(reason)
        # Half a message, and a reference cycle, which would both last until a garbage collection.
        self.message_data = self.frame_data = self.is_closed = None

    def _pause_while_behind(self) -> None:
        if self.application_queue.empty():
            self.transport.resumeProducing()
        elif self.state != self.STATE_CLOSED:
            self.transport.pauseProducing()
            asyncio.get_running_loop().call_later(_CATCH_UP_SECONDS, self._pause_while_behind)
