"""Runs every app's periodic work on the server's event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from chatsite import database
from chatsite.accounts import jobs as accounts
from chatsite.catalog import jobs as catalog
from chatsite.chat import jobs as chat
from chatsite.console import jobs as console
from chatsite.ledger import jobs as ledger
from chatsite.live import jobs as live
from chatsite.metering import jobs as metering
from chatsite.upstream.events import UpstreamError

logger = logging.getLogger(__name__)

Job = Callable[[], Awaitable[None]]

_OUTAGES = (*database.OUTAGES, UpstreamError)

failing: set[Job] = set()
"""The jobs whose latest run raised an error."""

JOBS = [job for app in (accounts, catalog, ledger, metering, chat, live, console) for job in app.JOBS]


def start_jobs() -> list[asyncio.Task[None]]:
    return [asyncio.create_task(_repeat(job, seconds)) for job, seconds in JOBS]


async def _repeat(job: Job, seconds: float) -> None:
    while True:
        try:
            await job()
            failing.discard(job)
        except Exception as error:
            if job not in failing:
                logger.error("%s failed: %s", job.__name__, error, exc_info=not isinstance(error, _OUTAGES))
            failing.add(job)
        await asyncio.sleep(seconds)
