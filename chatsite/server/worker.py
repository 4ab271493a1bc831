"""One serving process: Daphne, the periodic jobs, and a shutdown that closes every Charge."""

import asyncio
import logging
import socket
import sys
from collections.abc import Callable

from django.conf import settings
from django.urls import get_resolver

from chatsite.asgi import application
from chatsite.live.hub import hub
from chatsite.server import outages, reply_log
from chatsite.server.daphne_server import Server
from chatsite.server.jobs import start_jobs
from chatsite.server.probes import Probes
from chatsite.server.process import STOP_SIGNALS, freeze_startup_objects
from chatsite.upstream.client import close_client

logger = logging.getLogger(__name__)

_WRITING_SECONDS = 10


class Worker:
    def __init__(self, listener: socket.socket, on_ready: Callable[[], None], *, is_supervised: bool) -> None:
        self._probes = Probes(application)
        self._server = Server(self._probes, listener)
        self._on_ready, self._is_supervised = on_ready, is_supervised
        self._stopping = asyncio.Event()
        self._hurrying = asyncio.Event()

    def run(self) -> None:
        outages.shorten_logs()
        reply_log.start()
        get_resolver().url_patterns  # noqa: B018 - imports the views now, and not in the first request
        freeze_startup_objects()
        self._server.run(self._serve)

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, self._on_signal)
        if self._is_supervised:
            loop.add_reader(sys.stdin, self._on_orphaned)
        jobs = start_jobs(*self._probes.jobs)
        self._on_ready()
        await self._stopping.wait()
        self._server.stop_listening()
        await self._end_replies()
        await self._server.close_connections()
        await hub.peers.flush()
        for job in jobs:
            job.cancel()
        await asyncio.wait(jobs, timeout=1)
        await close_client()

    def _on_signal(self) -> None:
        """A second one does not wait for running replies."""
        (self._hurrying if self._stopping.is_set() else self._stopping).set()

    def _on_orphaned(self) -> None:
        """The supervisor never writes to its pipe, so the only news on it is that the supervisor is gone."""
        asyncio.get_running_loop().remove_reader(sys.stdin)
        self._stopping.set()
        self._hurrying.set()

    async def _end_replies(self) -> None:
        patience = settings.CHATSITE.shutdown_seconds
        waits = [asyncio.create_task(hub.drain(patience)), asyncio.create_task(self._hurrying.wait())]
        await asyncio.wait(waits, timeout=patience, return_when="FIRST_COMPLETED")
        for wait in waits:
            wait.cancel()
        try:
            await asyncio.wait_for(hub.drain(0), _WRITING_SECONDS)
        except TimeoutError:
            logger.error("The database is unavailable, so the next server to run will close the open charges")
