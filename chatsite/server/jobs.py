"""Runs every app's periodic work on the server's event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from django.db import InterfaceError, OperationalError

from chatsite.catalog import jobs as catalog
from chatsite.chat import jobs as chat
from chatsite.console import jobs as console
from chatsite.ledger import jobs as ledger
from chatsite.upstream.events import UpstreamError

logger = logging.getLogger(__name__)

_OUTAGES = (OperationalError, InterfaceError, UpstreamError)


def start_jobs() -> list[asyncio.Task[None]]:
    jobs = [*catalog.JOBS, *ledger.JOBS, *chat.JOBS, *console.JOBS]
    return [asyncio.create_task(_repeat(job, seconds)) for job, seconds in jobs]


async def _repeat(job: Callable[[], Awaitable[None]], seconds: float) -> None:
    was_failing = False
    while True:
        try:
            await job()
            was_failing = False
        except Exception as error:
            if not was_failing:
                logger.error("%s failed: %s", job.__name__, error, exc_info=not isinstance(error, _OUTAGES))
            was_failing = True
        await asyncio.sleep(seconds)
