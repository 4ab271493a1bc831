"""Runs ORM work for the event loop, on threads that no HTTP request shares."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any, TypeVar, TypeVarTuple

from django.conf import settings
from django.db import connection, models
from django.utils import translation

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

_POOLED = "pool" in settings.DATABASES["default"]["OPTIONS"]
# SQLite has one writer: a second thread would only sleep on its lock.
_reply_threads = ThreadPoolExecutor(4 if _POOLED else 1, "replies")
_background_threads = ThreadPoolExecutor(2, "background")
_ROWS_PER_STATEMENT = 1000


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


async def run_aside(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """For everything else, so that it cannot queue ahead of a reply."""
    return await _on(_background_threads, partial(work, *arguments))


def update_rows(
    model: type[models.Model], columns: Sequence[str], rows: Sequence[Sequence[Any]], where: str
) -> None:
    """Set `columns` from rows of (id, *values). The ORM's bulk_update is a hundred times slower."""
    table = model._meta.db_table
    assignments = ", ".join(f"{column} = fresh.{column}" for column in columns)
    row_marks = f"({', '.join(['%s'] * (1 + len(columns)))})"
    with connection.cursor() as cursor:
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            batch = rows[start : start + _ROWS_PER_STATEMENT]
            cursor.execute(
                f"WITH fresh (id, {', '.join(columns)}) AS (VALUES {', '.join([row_marks] * len(batch))}) "
                f"UPDATE {table} SET {assignments} FROM fresh WHERE {table}.id = fresh.id AND {where}",
                list(chain.from_iterable(batch)),
            )
