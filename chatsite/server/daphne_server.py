"""Daphne's server on our protocols. It acts on events where the stock one scans every connection."""

import asyncio
import logging
import socket
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import txaio
from daphne import server as daphne
from twisted.logger import STDLibLogObserver, globalLogBeginner

from chatsite.server import http_protocol, limits, socket_protocol
from chatsite.server.inbox import Inbox
from chatsite.server.transport import Connection

logger = logging.getLogger(__name__)

Protocol = http_protocol.Request | socket_protocol.Socket


class Server(daphne.Server):  # type: ignore[misc]
    def __init__(self, application: Any, listener: socket.socket) -> None:
        super().__init__(application, endpoints=[listener], request_buffer_size=64 * 1024)
        self._listener = listener
        self._applications: dict[Protocol, asyncio.Task[None]] = {}
        self.ws_factory = socket_protocol.Factory(self)

    def run(self, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Serves until `main` returns."""
        observer: Any = STDLibLogObserver()
        globalLogBeginner.beginLoggingTo([observer], redirectStandardIO=False)
        # autobahn warns of every peer that misbehaves.
        txaio.set_global_log_level("error")  # type: ignore[attr-defined]
        asyncio.set_event_loop(daphne.twisted_loop)
        with self._listener as listener:
            listener.setblocking(False)
            factory = http_protocol.Factory(self)
            self._port = daphne.reactor.adoptStreamPort(listener.fileno(), listener.family, factory)
        self._port.transport = Connection
        task = daphne.twisted_loop.create_task(main())
        task.add_done_callback(lambda _: daphne.reactor.stop())
        daphne.reactor.run(installSignalHandlers=False)
        task.result()

    def stop_listening(self) -> None:
        self._port.stopListening()

    async def close_connections(self) -> None:
        """A socket's close frame follows whatever was sent before it. Requests get a moment to finish."""
        for protocol in self._applications:
            if isinstance(protocol, socket_protocol.Socket):
                protocol.close(socket_protocol.SERVICE_RESTART)
        await self._wait_for_applications()
        for task in self._applications.values():
            task.cancel()
        await self._wait_for_applications()

    def create_application(self, protocol: Protocol, scope: dict[str, Any]) -> Inbox:
        scope["asgi"] = {"version": "3.0"}
        if isinstance(protocol, socket_protocol.Socket):
            scope["extensions"] = {"chatsite.socket": protocol}
        inbox = Inbox()
        task = asyncio.create_task(self.application(scope, inbox.get, protocol.send))
        task.add_done_callback(partial(self._reap, protocol))
        self._applications[protocol] = task
        return inbox

    def protocol_connected(self, protocol: Protocol) -> None:
        pass

    def protocol_disconnected(self, protocol: Protocol) -> None:
        """Django and the consumer both end by themselves on the disconnect message."""

    def _reap(self, protocol: Protocol, task: asyncio.Task[None]) -> None:
        del self._applications[protocol]
        if not task.cancelled() and (error := task.exception()):
            logger.error("Exception inside application: %s", error, exc_info=error)
            protocol.handle_exception(error)

    async def _wait_for_applications(self) -> None:
        if self._applications:
            await asyncio.wait(self._applications.values(), timeout=limits.CLOSING_SECONDS)
