"""A serving process under any Daphne: the periodic jobs, and a shutdown that closes every Charge."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable
from typing import Any

from daphne.server import reactor, twisted_loop
from django.conf import settings
from django.db import Error
from django.urls import get_resolver
from twisted.internet.interfaces import IListeningPort

from chatsite.chat.erasing import erase_deleted_text
from chatsite.live.hub import hub
from chatsite.server import outages, reply_log, startup
from chatsite.server.jobs import Job, start_jobs
from chatsite.server.process import STOP_SIGNALS, freeze_startup_objects
from chatsite.upstream.client import close_client

logger = logging.getLogger(__name__)

_WRITING_SECONDS = 10
_ERASING_SECONDS = 3

_stopping, _hurrying = asyncio.Event(), asyncio.Event()


def start(on_ready: Callable[[], None], close_connections: Job | None = None) -> None:
    """Takes effect once Daphne's event loop runs."""
    outages.shorten_logs()
    reply_log.start()
    get_resolver().url_patterns  # noqa: B018 - imports the views now, and not in the first request
    freeze_startup_objects()
    task = twisted_loop.create_task(_serve(on_ready, close_connections))
    task.add_done_callback(lambda _: reactor.stop())
    task.add_done_callback(asyncio.Task.result)  # Logs its error, if any.


def start_under_stock_daphne() -> None:
    """Daphne sends no lifespan events. Its reactor starts once the port is open, and before any request."""

    def prepare() -> None:
        hosts = [port.getHost() for port in _ports()]
        address = next(((each.host, each.port) for each in hosts if hasattr(each, "port")), None)
        with startup.exiting_on_failure():
            greeting = startup.prepare_site(address, may_migrate=False)
            start(lambda: print(greeting, flush=True))

    reactor.callWhenRunning(prepare)


def stop_now() -> None:
    """From any thread. Running replies get no time to finish."""
    twisted_loop.call_soon_threadsafe(_stopping.set)
    twisted_loop.call_soon_threadsafe(_hurrying.set)


def _on_signal() -> None:
    """A second one does not wait for running replies."""
    (_hurrying if _stopping.is_set() else _stopping).set()


async def _serve(on_ready: Callable[[], None], close_connections: Job | None) -> None:
    # These replace Twisted's handlers, which would end the sockets first. The reloader has its own.
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            twisted_loop.add_signal_handler(number, _on_signal)
    running = start_jobs()
    on_ready()
    await _stopping.wait()
    for port in _ports():
        port.stopListening()
    await _end_replies()
    if close_connections:
        await close_connections()
    await hub.peers.flush()
    for job in running:
        job.cancel()
    await asyncio.wait(running, timeout=1)
    await close_client()
    with contextlib.suppress(TimeoutError, Error):
        await asyncio.wait_for(erase_deleted_text(), _ERASING_SECONDS)


async def _end_replies() -> None:
    patience = settings.CHATSITE.shutdown_seconds
    waits = [asyncio.create_task(hub.sending.drain(patience)), asyncio.create_task(_hurrying.wait())]
    await asyncio.wait(waits, timeout=patience, return_when="FIRST_COMPLETED")
    for wait in waits:
        wait.cancel()
    try:
        await asyncio.wait_for(hub.sending.drain(0), _WRITING_SECONDS)
    except TimeoutError:
        logger.error("The database is unavailable, so the next server to run will close the open charges")


def _ports() -> list[Any]:
    return [reader for reader in reactor.getReaders() if IListeningPort.providedBy(reader)]
