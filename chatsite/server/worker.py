"""One serving process: Daphne, the periodic jobs, and a shutdown that closes every Charge."""

import asyncio
import socket
from typing import Any

from daphne.server import Server, twisted_loop
from django.conf import settings
from twisted.internet import defer

from chatsite.asgi import application
from chatsite.chat.hub import hub
from chatsite.server.jobs import start_jobs
from chatsite.upstream.client import close_client

LARGEST_FRAME_BYTES = 6 * 1024 * 1024
_CLOSING_SECONDS = 10


class Worker(Server):  # type: ignore[misc]
    def __init__(self, listener: socket.socket) -> None:
        super().__init__(
            application,
            endpoints=[f"fd:fileno={listener.detach()}"],
            ping_interval=5,
            ping_timeout=4,
            websocket_max_message_size=LARGEST_FRAME_BYTES,
            websocket_max_frame_size=LARGEST_FRAME_BYTES,
        )
        self._ports: list[Any] = []
        self._jobs: list[asyncio.Task[None]] = []

    def listen_success(self, port: Any) -> None:
        self._ports.append(port)
        twisted_loop.call_soon(lambda: self._jobs.extend(start_jobs()))

    def kill_all_applications(self) -> "defer.Deferred[None]":
        """Daphne's own waits for one socket only, and fails on one that has just opened."""
        return defer.Deferred.fromFuture(asyncio.ensure_future(self._shut_down()))

    async def _shut_down(self) -> None:
        for port in self._ports:
            port.stopListening()
        patience = settings.CHATSITE.shutdown_seconds
        await asyncio.wait([asyncio.create_task(hub.drain(patience))], timeout=patience + _CLOSING_SECONDS)
        applications = [
            task for each in self.connections.values() if (task := each.get("application_instance"))
        ]
        for task in (tasks := [*applications, *self._jobs]):
            task.cancel()
        await asyncio.wait(tasks, timeout=_CLOSING_SECONDS)
        await close_client()
