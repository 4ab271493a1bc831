"""Clears from SQLite's files what is left of chats that any process has deleted."""

import asyncio

from django.db import connection

from chatsite import database, sqlite
from chatsite.ledger.models import ChatSession

ERASE_SECONDS = 20.0
_RETRY_SECONDS = 1.0
# Rewriting a larger file would keep sends waiting noticeably.
_MOST_BYTES_TO_REWRITE = 20 * 2**20

_deleted_when_rewritten = 0


async def erase_deleted_text() -> None:
    """SQLite overwrites a deleted row, but keeps the old pages until its log is emptied."""
    if connection.vendor != "sqlite":
        return
    # First as well, since a full disk can prevent the rewrite, and a long reader would let rewrites pile up.
    await _empty_log()
    if await _rewrite_small_file():
        await _empty_log()


async def _rewrite_small_file() -> bool:
    """When SQLite moves a row between pages, it sometimes leaves a copy that deleting the row misses."""
    global _deleted_when_rewritten
    if await database.run_aside(sqlite.file_bytes) > _MOST_BYTES_TO_REWRITE:
        return False
    if (deleted := await database.run_aside(_count_deleted)) == _deleted_when_rewritten:
        return False
    await database.run(sqlite.rewrite_file)
    _deleted_when_rewritten = deleted
    return True


def _count_deleted() -> int:
    return ChatSession.objects.filter(chat=None).count()


async def _empty_log() -> None:
    await database.run_aside(sqlite.copy_log)
    # The writing thread competes with none of this process's sends, and waits only briefly for a reader.
    while not await database.run(sqlite.empty_log):
        await asyncio.sleep(_RETRY_SECONDS)
