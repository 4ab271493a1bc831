"""Runs ORM work for the event loop, on threads that no HTTP request shares."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar, TypeVarTuple

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.utils import translation

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

OUTAGES = (OperationalError, InterfaceError)
"""What a database that is locked, full or down raises."""

_POOLED = "pool" in settings.DATABASES["default"]["OPTIONS"]
# SQLite has one writer: a second thread would only sleep on its lock.
_reply_threads = ThreadPoolExecutor(4 if _POOLED else 1, "replies")
_reading_threads = ThreadPoolExecutor(2, "reading")
_background_threads = ThreadPoolExecutor(2, "background")


def _on(threads: ThreadPoolExecutor, work: Callable[[], Result]) -> asyncio.Future[Result]:
    return asyncio.get_running_loop().run_in_executor(
        threads, _call, work, translation.get_language() or "en"
    )


def _call(work: Callable[[], Result], language: str) -> Result:
    translation.activate(language)
    try:
        return work()
    finally:
        if _POOLED or connection.errors_occurred:
            connection.close()


async def run(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """For the short transactions that a reply waits on."""
    return await _on(_reply_threads, partial(work, *arguments))


async def read(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """For what a reply waits to read, so that a long chat holds up nobody's transaction."""
    return await _on(_reading_threads, partial(work, *arguments))


async def run_aside(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """For everything else, so that it cannot queue ahead of a reply."""
    return await _on(_background_threads, partial(work, *arguments))
