"""Runs ORM work for the event loop, on threads that no HTTP request shares."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from typing import TypeVar, TypeVarTuple

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.db.backends.signals import connection_created
from django.dispatch import receiver
from django.utils import translation

from chatsite import sqlite

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

OUTAGES = (OperationalError, InterfaceError)
"""What a database that is locked, full or down raises."""

PATIENCE_SECONDS = float((settings.CHATSITE.database or {}).get("OPTIONS", {}).get("timeout", 4))
"""How long a reply's work may be held up by a database that is failing, its time in the queue included."""

_GLANCE_SECONDS = 0.25
_POOLED = "pool" in settings.DATABASES["default"]["OPTIONS"]

is_urgent = ContextVar("is_urgent", default=False)
"""True on the threads that replies wait for."""


class _UrgentThreads:
    """Only the time that failures take counts against queued work, so a long but moving queue loses none."""

    def __init__(self, count: int, name: str) -> None:
        self.failed_at = -math.inf
        self._executor = ThreadPoolExecutor(count, name, initializer=is_urgent.set, initargs=(True,))
        self._count = count
        self._seconds_lost = 0.0

    def run(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        return _on(self._executor, partial(self._attempt, work, time.monotonic(), self._seconds_lost))

    def _attempt(self, work: Callable[[], Result], queued_at: float, lost_before: float) -> Result:
        started = time.monotonic()
        seconds_left = PATIENCE_SECONDS - min(self._seconds_lost - lost_before, started - queued_at)
        if seconds_left < 0 < PATIENCE_SECONDS:
            raise _unavailable()
        try:
            with _waiting_for_locks(seconds_left):
                return work()
        except OUTAGES:
            self.failed_at = time.monotonic()
            self._seconds_lost += (self.failed_at - started) / self._count
            raise


# SQLite has one writer: a second thread would only sleep on its lock.
_reply_threads = _UrgentThreads(4 if _POOLED else 1, "replies")
_heartbeat_thread = _UrgentThreads(1, "heartbeat") if _POOLED else _reply_threads
_reading_threads = _UrgentThreads(2, "reading")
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


@receiver(connection_created)
def _prepare_connection(**_: object) -> None:
    if is_urgent.get() and connection.vendor == "sqlite":
        sqlite.shorten_own_wait()


def _waiting_for_locks(seconds: float) -> AbstractContextManager[None]:
    """PostgreSQL has limits of its own."""
    return sqlite.waiting_for_lock(seconds) if connection.vendor == "sqlite" else nullcontext()


def _unavailable() -> OperationalError:
    return OperationalError("the database is failing the work that is ahead of this")


async def run(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """For the short transactions that a reply waits on."""
    return await _reply_threads.run(partial(work, *arguments))


async def run_heartbeat(work: Callable[[], None]) -> None:
    """A worker whose sends all wait for one locked row is not dead, and must not look it."""
    await _heartbeat_thread.run(work)


async def read(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """For what a reply waits to read, so that a long chat holds up nobody's transaction."""
    return await _reading_threads.run(partial(work, *arguments))


async def run_aside(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """For everything else, so that it cannot queue ahead of a reply."""
    return await _on(_background_threads, partial(work, *arguments))


async def wait_unless_failing(written: asyncio.Event) -> None:
    """Waits for another task's write, which may be retried for ever. Raises while writes are failing."""
    began = time.monotonic()
    while not written.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(written.wait(), _GLANCE_SECONDS)
        if _reply_threads.failed_at > (began if written.is_set() else began - PATIENCE_SECONDS):
            raise _unavailable()
