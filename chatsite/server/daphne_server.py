"""Daphne's server, with limits on every connection and a shutdown that says goodbye."""

import asyncio
import math
import socket
from typing import Any

import txaio
from daphne.server import Server, reactor
from twisted.logger import STDLibLogObserver, globalLogPublisher

from chatsite.server import limits
from chatsite.server.http_protocol import BoundedChannelFactory
from chatsite.server.socket_protocol import BoundedWebSocket
from chatsite.server.transport import BoundedTransport

_SERVICE_RESTART = 1012


class BoundedServer(Server):  # type: ignore[misc]
    def __init__(self, application: Any, listener: socket.socket) -> None:
        # autobahn pings in Daphne's place, since Daphne spares a peer that sends but does not read.
        super().__init__(
            application, [listener], signal_handlers=False, ping_interval=math.inf, websocket_timeout=-1
        )
        # Daphne's endpoint for an open socket takes only IPv4.
        self.endpoints.clear()
        self.ready_callable = lambda: self._listen(listener)

    def _listen(self, listener: socket.socket) -> None:
        # Daphne discards Twisted's errors, and autobahn warns of every peer that misbehaves.
        globalLogPublisher.addObserver(STDLibLogObserver())  # type: ignore[arg-type]
        txaio.set_global_log_level("error")  # type: ignore[attr-defined]
        self.ws_factory.protocol = BoundedWebSocket
        self.ws_factory.setProtocolOptions(
            allowNullOrigin=True,
            maxMessagePayloadSize=limits.SOCKET_MESSAGE_BYTES,
            maxFramePayloadSize=0,
            openHandshakeTimeout=limits.REQUEST_SECONDS,
            closeHandshakeTimeout=limits.CLOSING_SECONDS,
            failByDrop=False,
            autoPingInterval=limits.PING_SECONDS,
            autoPingTimeout=limits.PING_SECONDS,
            autoPingSize=20,  # The last 8 bytes are random, so only a peer that reads can answer.
            autoPingRestartOnAnyTraffic=False,
        )
        with listener:
            listener.setblocking(False)
            port = reactor.adoptStreamPort(listener.fileno(), listener.family, BoundedChannelFactory(self))
        port.transport = BoundedTransport

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        if message["type"] == "websocket.send":
            # Daphne's own first looks the socket up twice, through a hash that is written in Python.
            protocol.handle_reply(message)
            return
        await super().handle_reply(protocol, message)
        if message.get("more_body"):
            await protocol.transport.drain()

    async def close_connections(self) -> None:
        """A socket's close frame follows whatever was sent before it. Requests get a moment to finish."""
        for protocol in self.connections:
            if isinstance(protocol, BoundedWebSocket) and protocol.state == protocol.STATE_OPEN:
                protocol.sendCloseFrame(_SERVICE_RESTART)
        applications = (details.get("application_instance") for details in self.connections.values())
        if tasks := list(filter(None, applications)):
            await asyncio.wait(tasks, timeout=limits.CLOSING_SECONDS)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=limits.CLOSING_SECONDS)

    def kill_all_applications(self) -> None:
        """`close_connections` has. Daphne's own waits for only the first, and fails on a new socket."""
