"""What SQLite needs beyond its settings: a wait for its lock that the caller bounds, and an empty log."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from django.db import OperationalError, connection

# SQLite's own wait soon slows to ten tries a second, too few to get between another worker's transactions.
_TRY_MILLISECONDS = 50


def shorten_own_wait() -> None:
    """For a new connection that will be used only inside `waiting_for_lock`."""
    connection.connection.execute(f"PRAGMA busy_timeout = {_TRY_MILLISECONDS}")


def waiting_for_lock(seconds: float) -> AbstractContextManager[None]:
    """Transactions take the lock as they begin, so a statement that finds it taken can be repeated."""
    return connection.execute_wrapper(partial(_execute_when_free, seconds))


def _execute_when_free(seconds: float, execute: Callable[..., Any], *statement: Any) -> Any:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return execute(*statement)
        except OperationalError as error:
            # The higher bytes say why it is busy.
            is_busy = getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
            if not is_busy or connection.in_atomic_block or time.monotonic() >= deadline:
                raise


def file_bytes() -> int:
    with connection.cursor() as cursor:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(cursor.execute(query).fetchone()[0])


def rewrite_file() -> None:
    """It holds the write lock throughout."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")


def copy_log() -> None:
    """Does the slow part of `empty_log` beforehand, and takes no lock."""
    _checkpoint("PASSIVE")


def empty_log() -> bool:
    """Cuts the write-ahead log to nothing. False if a reader or another writer is still using it."""
    return _checkpoint("TRUNCATE")


def _checkpoint(mode: str) -> bool:
    with connection.cursor() as cursor:
        was_blocked, *_ = cursor.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
    return not was_blocked
