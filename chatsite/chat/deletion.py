"""Removes chats' text. Their sessions and charges stay."""

import asyncio
import time

from django.db import connection, transaction
from django.db.models import QuerySet

from chatsite import database, sqlite
from chatsite.chat.models import Chat
from chatsite.ledger.models import Charge, Interruption
from chatsite.ledger.policy import current_policy
from chatsite.ledger.stops import request_stop

_CHATS_PER_TRANSACTION = 50
_RETRY_SECONDS = 1.0


def delete_chats(chats: QuerySet[Chat]) -> int:
    deleted, seconds_taken = 0, 0.0
    # Every send waits for the same lock, so it is held briefly and then left free for as long.
    while ids := list(chats.order_by().values_list("pk", flat=True)[:_CHATS_PER_TRANSACTION]):
        time.sleep(seconds_taken)
        with transaction.atomic():
            current_policy(lock=True)
            locked_at = time.monotonic()
            charges = Charge.objects.filter(session__in=ids)
            request_stop(charges, Interruption.DELETED)
            charges.exclude(detail="").update(detail="")
            Chat.objects.filter(pk__in=ids).delete()
        deleted, seconds_taken = deleted + len(ids), time.monotonic() - locked_at
    return deleted


async def erase_deleted_text() -> None:
    """SQLite overwrites what any process deletes, but keeps the old pages until its log is emptied."""
    while connection.vendor == "sqlite":
        await database.run_aside(sqlite.copy_log)
        # The writing thread competes with none of this process's sends, and waits only briefly for a reader.
        if await database.run(sqlite.empty_log):
            return
        await asyncio.sleep(_RETRY_SECONDS)
